"""Does the installed Ray still have what ray_compat.py relies on? Only the last test starts Ray."""

import ast
import inspect
import json
import os
import pkgutil
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray

from danetune.cluster import ray_compat
from danetune.cluster.tuner import TUNE_ENVIRONMENT
from support.commands import REPOSITORY, run

RAY = Path(ray.__file__).parent
RAYLET = "core/src/ray/raylet/raylet"


def require(condition, change):
    if not condition:
        pytest.fail(f"Ray {ray.__version__} has changed: {change}. Update cluster/ray_compat.py.")


def resolve(name):
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        found = None
    require(found is not None, f"{name} does not exist")
    return found


def require_text(file, text):
    path = RAY / file
    require(path.exists(), f"{file} does not exist")
    require(text.encode() in path.read_bytes(), f"{file} does not mention {text!r}")


@pytest.fixture
def trial():
    return resolve("ray.tune.experiment:Trial")("stub", stub=True)


# The file in Ray's package that reads each variable.
READERS = {
    "RAY_USAGE_STATS_ENABLED": "_common/usage/usage_constants.py",
    "RAY_USAGE_STATS_REPORT_URL": "_common/usage/usage_lib.py",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "_private/ray_constants.py",
    "RAY_enable_metrics_collection": RAYLET,
    "RAY_preload_python_modules": RAYLET,
    "RAY_num_workers_soft_limit": RAYLET,
    "TUNE_MAX_PENDING_TRIALS_PG": "tune/execution/tune_controller.py",
    "TUNE_GLOBAL_CHECKPOINT_S": "tune/execution/tune_controller.py",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "tune/utils/callback.py",
    "TUNE_DISABLE_AUTO_INIT": "tune/tune.py",
    "RAY_AIR_NEW_OUTPUT": "tune/experimental/output.py",
}


@pytest.mark.parametrize(
    "name",
    [*ray_compat.OFFLINE_ENVIRONMENT, *ray_compat.preload_environment("os", 1), *TUNE_ENVIRONMENT],
)
def test_ray_reads_the_variable(name):
    require_text(READERS[name], f"{name}\0" if READERS[name] == RAYLET else f'"{name}"')


def test_the_launcher_config_stops_the_metadata_queries(tmp_path, monkeypatch):
    for file in (
        "autoscaler/_private/commands.py",
        "dashboard/modules/usage_stats/usage_stats_head.py",
    ):
        require_text(file, f'"~/{ray_compat.LAUNCHER_CONFIG}"')
    describe = resolve("ray._common.usage.usage_lib:get_cluster_config_to_report")
    resolve("ray._common.usage.usage_lib:get_cloud_from_metadata_requests")
    queries = []
    monkeypatch.setattr(
        "ray._common.usage.usage_lib.get_cloud_from_metadata_requests", lambda: queries.append(1)
    )
    (config := tmp_path / ray_compat.LAUNCHER_CONFIG).write_text("{}")
    describe(str(config))
    require(not queries, "it queries the metadata addresses despite an empty launcher config")


def test_ray_client_is_detected():
    stub = resolve("ray.util.client:ray")
    require(hasattr(type(stub), "is_connected"), "ray.util.client.ray.is_connected does not exist")
    require(ray_compat.is_client_connected() is False, "Ray Client claims to be connected")


def test_kuberay_is_detected(monkeypatch):
    require_text(
        "dashboard/modules/platform_events/providers/k8s_provider.py", '"RAY_CLUSTER_NAME"'
    )
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.delenv("RAY_CLUSTER_NAME", raising=False)
    assert not ray_compat.is_kuberay()
    monkeypatch.setenv("RAY_CLUSTER_NAME", "cluster")
    assert ray_compat.is_kuberay()


def test_a_jobs_runtime_environment_is_read(monkeypatch):
    variable = resolve("ray._private.runtime_env.constants:RAY_JOB_CONFIG_JSON_ENV_VAR")
    require_text("dashboard/modules/job/job_supervisor.py", '"runtime_env": ')
    monkeypatch.delenv(variable, raising=False)
    assert ray_compat.job_runtime_env() is None
    for runtime_env in ({"py_modules": ["package"]}, {}):
        monkeypatch.setenv(variable, json.dumps({"runtime_env": runtime_env}))
        require(ray_compat.job_runtime_env() == runtime_env, f"a job's config is in {variable}")


def test_a_jobs_upload_folder_keeps_its_name():
    # `runs/` recognises this folder, and may not import `cluster/`.
    require_text("_private/runtime_env/working_dir.py", '"working_dir_files"')


def test_the_token_cache_is_cleared_on_entry_and_exit(monkeypatch):
    loader = resolve("ray._raylet:AuthenticationTokenLoader.instance")()
    resolve("ray._raylet:AuthenticationTokenLoader.reset_cache")

    def token_after_setting(token):
        monkeypatch.setenv("RAY_AUTH_TOKEN", token)
        return loader.get_raw_token(ignore_auth_mode=True)

    try:
        token_after_setting("before")
        with ray_compat.reloaded_auth_token():
            inside = token_after_setting("inside")
        tokens = inside, token_after_setting("after")
    finally:
        loader.reset_cache()
    require(tokens == ("inside", "after"), "reset_cache does not make it reread RAY_AUTH_TOKEN")


def test_the_driver_is_kept_on_loopback(monkeypatch):
    resolve("ray._private.ray_constants:ENABLE_RAY_CLUSTER")
    resolve("ray._private.services:node_ip_address_from_perspective")
    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr("ray._private.services.node_ip_address_from_perspective", lambda _: "out")
    with ray_compat.driver_on_loopback():
        address = ray.util.get_node_ip_address()
    require(address in ("127.0.0.1", "::1"), "ENABLE_RAY_CLUSTER does not select loopback")
    assert ray.util.get_node_ip_address() == "out"


def test_init_takes_a_temporary_folder():
    require_text("_private/worker.py", 'kwargs.pop("_temp_dir"')


def test_processes_start_through_one_function():
    parameters = list(
        inspect.signature(resolve("ray._private.services:start_ray_process")).parameters
    )
    require(parameters[0] == "command", "start_ray_process does not take the command first")
    require("env_updates" in parameters, "start_ray_process does not take env_updates")


def test_a_process_is_made_by_one_class_and_asked_to_end_by_terminate():
    resolve("ray._private.services:ConsolePopen")
    require_text("_private/services.py", "process = ConsolePopen(")
    require_text("_private/node.py", "process.terminate()")


def test_a_node_waits_for_its_raylet_in_get_node():
    parameters = list(inspect.signature(resolve("ray._private.services:get_node")).parameters)
    require(parameters == ["gcs_address", "node_id"], f"get_node takes {parameters}")
    require_text("_private/node.py", "ray._private.services.get_node(")
    resolve("ray._raylet:InnerGcsClient.get_all_node_info")


def test_rays_signal_handlers_can_be_kept_out():
    resolve("ray._private.utils:set_sigterm_handler")
    resolve("ray._private.ray_constants:RAY_DISABLE_FAILURE_SIGNAL_HANDLER")
    require_text("_raylet.so", "RAY_DISABLE_FAILURE_SIGNAL_HANDLER")
    for file in ("_private/node.py", "_private/worker.py"):
        require_text(file, "ray._private.utils.set_sigterm_handler(")


@pytest.mark.parametrize("method", ray_compat.UNUSED_SERVICES)
def test_a_node_starts_the_unused_service_with_this_method(method):
    resolve(f"ray._private.node:Node.{method}")
    require_text("_private/node.py", f"self.{method}(")


@pytest.mark.parametrize("script", ray_compat.RAYLET_CHILDREN)
def test_the_raylets_child_script_exists(script):
    require((RAY / script).exists(), f"{script} does not exist")


def test_tunes_actors_get_no_variables(monkeypatch):
    for name in ("DEFAULT_ENV_VARS", "ENV_VARS_TO_PROPAGATE"):
        resolve(f"ray.tune.execution.class_cache:{name}")
    cache = resolve("ray.tune.execution.class_cache:_ActorClassCache")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "propagated by default")
    monkeypatch.setattr(ray, "remote", lambda runtime_env: lambda _: runtime_env)
    with ray_compat.no_actor_env_vars():
        runtime_env = cache().get(object)
    require(runtime_env == {"env_vars": {}}, f"Tune's actors still get {runtime_env}")
    assert "AWS_ACCESS_KEY_ID" in cache().get(object)["env_vars"]


def test_tune_ends_by_killing_its_actors():
    controller = resolve("ray.tune.execution.tune_controller:TuneController")
    manager = resolve("ray.air.execution._internal:RayActorManager")
    require("ray.kill(" in inspect.getsource(manager.cleanup), "cleanup kills no actor")
    require("self._cleanup_trials()" in inspect.getsource(controller.cleanup), "it has moved")
    require_text("tune/execution/tune_controller.py", "self._actor_manager = RayActorManager(")
    calls = []
    stub = SimpleNamespace(_actor_manager=SimpleNamespace(cleanup=lambda: calls.append("cleanup")))
    with ray_compat.killing_actors_at_the_end():
        controller._cleanup_trials(stub)
    assert calls == ["cleanup"]


def test_a_trials_actor_is_killed(trial, monkeypatch):
    state = getattr(trial, "temporary_state", None)
    require(hasattr(state, "ray_actor"), "Trial.temporary_state.ray_actor does not exist")
    killed = []
    monkeypatch.setattr(ray, "kill", killed.append)
    ray_compat.kill_trial_actor(trial)
    assert killed == []
    actor = SimpleNamespace(get_auto_filled_metrics=SimpleNamespace(remote=lambda **_: None))
    resolve("ray.tune.experiment:Trial.set_ray_actor")(trial, actor)
    ray_compat.kill_trial_actor(trial)
    require(killed == [actor], "a trial's actor is not kept in temporary_state.ray_actor")


@pytest.mark.parametrize("method", ["get_pickled_error", "get_error"])
def test_a_trial_gives_its_error(method, trial, monkeypatch):
    resolve(f"ray.tune.experiment:Trial.{method}")
    assert ray_compat.trial_error(trial) is None
    error = RuntimeError()
    monkeypatch.setattr(trial, method, lambda: error)
    assert ray_compat.trial_error(trial) is error


def test_the_memory_monitors_message_is_recognised():
    require_text(RAYLET, ray_compat.LOW_MEMORY_MESSAGE)
    assert ray_compat.is_out_of_memory(ray.exceptions.OutOfMemoryError(""))
    assert ray_compat.is_out_of_memory(RuntimeError("killed due to the node running low on memory"))
    assert not ray_compat.is_out_of_memory(RuntimeError("killed"))


def test_a_crash_is_told_from_the_loss_of_a_node():
    require_text("core/src/ray/gcs/gcs_server", ray_compat.CRASH_MESSAGE)
    assert not ray_compat.is_crash(RuntimeError("The actor died because its node has died."))


def test_the_switch_that_hides_gpus_has_its_name():
    from ray._private import accelerators

    assert ray_compat.HIDE_GPUS == accelerators.RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO_ENV_VAR


def test_starting_ray_does_not_wait_for_tune():
    script = "import sys, danetune.cluster.ray_init; print('ray.tune' in sys.modules)"
    assert run([sys.executable, "-c", script], os.environ).stdout == "False\n"


PUBLIC_MODULES = {
    "ray",
    "ray.data",
    "ray.data.exceptions",
    "ray.exceptions",
    "ray.tune",
    "ray.tune.experiment",
    "ray.tune.logger",
    "ray.tune.schedulers",
    "ray.tune.search",
    "ray.util.scheduling_strategies",
}
DOCUMENTED_VARIABLES = {"RAY_AUTH_TOKEN", "RAY_TMPDIR", *TUNE_ENVIRONMENT}
# These are internal, although they have no leading underscore.
INTERNAL_ATTRIBUTES = {"temporary_state", "run_metadata", "get_pickled_error", "global_worker"}


def imported_modules(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            # `from ray.tune import execution` imports a module too.
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                path = RAY.parent / name.replace(".", "/")
                if path.is_dir() or path.with_suffix(".py").exists():
                    yield name


def private_uses(source):
    """Ray's private modules and variables, and any private name that the source does not define."""
    nodes = list(ast.walk(ast.parse(source)))
    modules = {name for name in imported_modules(nodes) if name.split(".")[0] == "ray"}
    strings = {node.value for node in nodes if isinstance(node, ast.Constant)}
    variables = {s for s in strings if isinstance(s, str) and re.fullmatch(r"(RAY|TUNE)_\w+", s)}
    uses = (modules - PUBLIC_MODULES) | (variables - DOCUMENTED_VARIABLES)
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    uses |= {node.attr for node in attributes} & INTERNAL_ATTRIBUTES
    if modules:
        names = {node.attr for node in attributes}
        names |= {node.arg for node in nodes if isinstance(node, ast.keyword) and node.arg}
        defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
        defined |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
        uses |= {name for name in names - defined if re.match(r"_[^_]", name)}
    return uses


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from ray._private import services", {"ray._private", "ray._private.services"}),
        ("from ray.tune import execution", {"ray.tune.execution"}),
        ("import ray; ray._private.worker", {"_private"}),
        ("import ray; ray.init(_temp_dir='x')", {"_temp_dir"}),
        ("import ray.tune; self._trial_runs[0]", {"_trial_runs"}),
        ("trial.temporary_state", {"temporary_state"}),
        ("os.environ['RAY_secret']", {"RAY_secret"}),
        ("from ray import tune; self._mine = 'RAY_TMPDIR'; self._mine", set()),
    ],
)
def test_the_scan_finds_private_uses(source, expected):
    assert private_uses(source) == expected


def product_sources():
    paths = [path for top in ("platform", "jobs") for path in (REPOSITORY / top).rglob("*.py")]
    return {str(path.relative_to(REPOSITORY)): path.read_text() for path in paths}


def test_only_ray_compat_uses_private_names_of_rays():
    uses = {name: private_uses(source) for name, source in product_sources().items()}
    assert uses.pop("platform/danetune/cluster/ray_compat.py")
    assert {name: found for name, found in uses.items() if found} == {}


def test_the_product_does_not_import_unittest():
    importers = [
        name
        for name, source in product_sources().items()
        for module in imported_modules(ast.walk(ast.parse(source)))
        if module.split(".")[0] == "unittest"
    ]
    assert importers == []


@pytest.mark.ray
def test_the_changes_take_effect_in_an_embedded_ray(environment):
    script = """
import json, os, sys, psutil, ray
from danetune.cluster.ray_init import connect
from danetune.cluster.scratch import scratch_folder

def worker():
    context = ray.get_runtime_context()
    session = os.path.join(context.get_temp_dir(), context.get_session_name())
    return session, os.environ["HOME"], "danetune.cluster.preload" in sys.modules

with scratch_folder() as scratch, connect(None, scratch):
    session, home, preloaded = ray.get(ray.remote(worker).remote())
    children = sorted(child.name() for child in psutil.Process().children())
    sockets = [str(path) for path in scratch.glob("session_2*/sockets/*")]
    print(json.dumps([str(scratch), session, home, preloaded, children, sockets, os.getpid()]))
"""
    output = run([sys.executable, "-c", script], environment).stdout
    scratch, session, home, preloaded, children, sockets, pid = json.loads(output)
    require(Path(session).parent == Path(scratch), f"_temp_dir is ignored, for {session}")
    require(home == scratch, "the raylet is not started through start_ray_process")
    require(preloaded, "workers do not import RAY_preload_python_modules")
    require(children == ["gcs_server", "raylet"], f"ray.init starts {children}")
    require(sockets, "its sockets are not in the session folder")
    # The session's name ends with the driver's process id, which has at most 7 digits.
    suffix = max(map(len, sockets)) - len(scratch) - len(str(pid)) + 7
    require(suffix <= ray_compat.SOCKET_SUFFIX_BYTES, f"a socket's path adds {suffix} bytes")
