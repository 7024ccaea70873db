"""What examples/awx asks of AWX, and what AWX then gives a job."""

import shutil

import yaml
from jinja2.sandbox import ImmutableSandboxedEnvironment

from support.paths import ROOT

EXAMPLE = ROOT / "examples" / "awx"
PREFIX = "awx.awx."


def recording_playbook(project, name="configure-awx.yml"):
    """Write that playbook with each awx.awx module replaced by a task that keeps its arguments."""
    folder = shutil.copytree(EXAMPLE, project.directory / "awx", dirs_exist_ok=True)
    (play,) = yaml.safe_load((folder / name).read_text())
    for task in play["tasks"]:
        for module in [key for key in task if key.startswith(PREFIX)]:
            task.setdefault("vars", {})["call"] = [module.removeprefix(PREFIX), task.pop(module)]
            task["ansible.builtin.set_fact"] = {"calls": "{{ calls | default([]) + [call] }}"}
    play["tasks"].append({"ansible.builtin.set_stats": {"data": {"calls": "{{ calls }}"}}})
    (folder / name).write_text(yaml.safe_dump([play], sort_keys=False))
    project.environment["ANSIBLE_SHOW_CUSTOM_STATS"] = "1"
    project.inventory.write_text("all: {}")
    return folder / name


def configure(project, playbook="configure-awx.yml", **variables):
    """Return the arguments of each call, by the module and by the name of the object."""
    objects = {}
    for module, arguments in project.run(recording_playbook(project, playbook), **variables).artifact("calls"):
        objects.setdefault(module, {})[arguments["name"]] = arguments
    return objects


def injected(objects, job_template, folder):
    """Return the extra variables and the environment of that template's credentials, as AWX renders them."""
    variables, environment = {}, {}
    for name in objects["job_template"][job_template]["credentials"]:
        credential = objects["credential"][name]
        injectors = objects["credential_type"][credential["credential_type"]]["injectors"]
        names = {**credential["inputs"], "tower": {"filename": str(folder / name)}}
        if "file" in injectors:
            (folder / name).write_text(_render(injectors["file"], names)["template"])
        variables |= _render(injectors.get("extra_vars", {}), names)
        environment |= _render(injectors.get("env", {}), names)
    return variables, environment


def _render(templates, names):
    return {key: ImmutableSandboxedEnvironment().from_string(text).render(names) for key, text in templates.items()}


def workflow_variables(node, template, artifacts):
    """Return a workflow job's extra variables, as `WorkflowJobNode.get_job_kwargs` of AWX merges them.

    A template that does not prompt for variables takes only those of the node that its survey asks for.
    """
    asked = {question["variable"] for question in template["survey_spec"]["spec"]}
    assert node["extra_data"].keys() <= asked, "AWX refuses to save such a node"
    return {**template["extra_vars"], **node["extra_data"], **artifacts}


def image_environment():
    """Return the variables that the execution environment's image sets."""
    steps = yaml.safe_load((EXAMPLE / "execution-environment.yml").read_text())["additional_build_steps"]
    return dict(step.removeprefix("ENV ").split("=") for step in steps["append_final"] if step.startswith("ENV "))
