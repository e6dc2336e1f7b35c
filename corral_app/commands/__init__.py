"""The commands. Prefect reads its settings as it loads, so each imports flows after `connect()`."""

from pkgutil import resolve_name

from cyclopts import App, Group, Parameter

from corral.basics.version import VERSION

# As module:function, in the order of `--help`.
_COMMANDS = {
    "Deploy and retire": "deploy:deploy deploy:resubmit retire:deactivate deploy:redeploy "
    "retire:teardown retire:pin retire:unpin",
    "Servers": "servers:servers servers:scale servers:sleep servers:wake servers:restart "
    "servers:history",
    "Look and talk": "status:status records:list_ records:show records:logs chat:chat "
    "records:export chat:prompt",
    "Put into service": "qualify:qualify routes:promote routes:rollback routes:routes "
    "routes:unroute visibility:publish visibility:unpublish up:gateway",
    "Weights and checks": "calibrate:calibrate check:check fetch:fetch check:render stage:stage "
    "fetch_adapters:fetch_adapters checks:stress checks:evaluate records:replies checks:verify",
    "Battles and ratings": "leaderboard:auto_deactivate battles:battle battles:battles "
    "leaderboard:compare leaderboard:leaderboard train_reward:train_reward",
    "Operate": "up:up up:worker up:api configure:configure configure:doctor reconcile:reconcile "
    "tokens:tokens backups:backup backups:restore completion:completion",
}


def app_for(asked: str) -> App:
    """With only the command that is asked for, if there is one, so that no other's imports load."""
    app = App(
        name="corral",
        help="Take a language model from Hugging Face to a verified, load-tested, safety-scored "
        "endpoint, rate it in battles, and retire it cleanly.",
        help_format="markdown",
        default_parameter=Parameter(negative=(), parse="^(?!registry$)"),
        version=VERSION,
    )
    commands = {
        app.name_transform(path.partition(":")[2]): (path, group)
        for title, paths in _COMMANDS.items()
        for group in [Group.create_ordered(title)]
        for path in paths.split()
    }
    for order, (name, (path, group)) in enumerate(commands.items()):
        if asked == name or asked not in commands:
            app.command(resolve_name(f"{__name__}.{path}"), name=name)
            app[name].group, app[name].sort_key = group, order
    return app
