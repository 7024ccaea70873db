"""The short cut for templates that only print variables gives what Ansible gives."""

from ansible.template import Templar, trust_as_template
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ansible_collections.bronze.talos.plugins.plugin_utils._templates import substituted

PIECES = [
    "{{ a }}",
    "{{b}}",
    "{{ true }}",
    "{{ c }}",
    "{{- a }}",
    "{",
    "}",
    "#",
    "%",
    "\n",
    "\r",
    " ",
    "\\",
    "x: ",
    "\u2028",
]
templates = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
values = st.sampled_from(["", "10.0.0.1", "{{ b }}", "1", "x\n", "\\n", "[1]", 7, None, True])


@settings(max_examples=600, deadline=None, derandomize=True)
@given(templates, values, values)
@example("{{{ a }}}", "1", "1")
def test_a_substituted_template_is_what_ansible_renders(template, a, b):
    variables = {"a": a, "b": b, "true": "a variable"}
    if (quick := substituted(template, variables)) is not None:
        assert quick == Templar(variables=variables).template(trust_as_template(template), escape_backslashes=False)


def test_a_nodes_address_takes_the_short_cut():
    assert substituted("address: {{ ansible_host }}/24\n", {"ansible_host": "192.0.2.1"}) == "address: 192.0.2.1/24\n"
