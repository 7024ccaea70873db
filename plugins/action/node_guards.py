from ..plugin_utils._action import TalosAction


class ActionModule(TalosAction):
    pass
