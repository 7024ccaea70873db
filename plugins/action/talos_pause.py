from ..plugin_utils._action import action_for

ActionModule = action_for(__name__)
