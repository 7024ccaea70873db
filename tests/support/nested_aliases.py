"""A few lines of YAML that stand for more values than the limit, but few enough that a broken check ends."""

NESTED_ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 7))
