"""Starting or resuming a run, and driving it to its end."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from raysearch.backends.base import Backend
from raysearch.backends.loop import run_event_loop
from raysearch.backends.ray.embedded import get_isolation_environment
from raysearch.backends.selection import BackendRequest, select_backend, validate_execution
from raysearch.backends.signals import install_termination_handlers
from raysearch.backends.trial_relay import call_with_listener
from raysearch.backends.worker_process import WorkerDiedError, WorkerProcess
from raysearch.config.experiment import Execution, Experiment
from raysearch.config.invocation import Invocation
from raysearch.config.options import PathLike
from raysearch.config.python_settings import convert_settings, match_user_objects
from raysearch.config.resolve import resolve_defaults
from raysearch.config.user_objects import check_user_objects
from raysearch.config.validation import validate_settings
from raysearch.data.shared_memory import SharedFileAddress
from raysearch.engine.callbacks import TrialListener, combine_callbacks
from raysearch.engine.coordinator import Coordinator
from raysearch.engine.monitor import RunMonitor
from raysearch.engine.plan import Plan, load_plan, share_table
from raysearch.engine.recorder import TrialRecorder
from raysearch.engine.request import RunRequest, build_request, normalize_trusted_paths
from raysearch.engine.results import build_results
from raysearch.engine.snapshots import RunSnapshot
from raysearch.engine.time_budget import Clock, TimeBudget
from raysearch.engine.warm_start import collect_warm_start
from raysearch.engine.worker_context import WorkerContext
from raysearch.errors import InputError, RaysearchError
from raysearch.models.user_code import provide_user_objects, serialize_user_objects
from raysearch.report.files import remove_report
from raysearch.report.progress import ProgressDisplay, print_status
from raysearch.run_result import Run
from raysearch.storage.creation import RunDirectoryCreator
from raysearch.storage.directory import (
    SUMMARY,
    TABLE,
    TRIALS,
    WARM_START,
    RunDirectory,
    check_trust,
)
from raysearch.storage.journal import Journal, read_trial_records
from raysearch.storage.lease import Lease
from raysearch.storage.live_status import StatusPublisher
from raysearch.storage.results import has_complete_results, write_results
from raysearch.storage.summary import EngineName
from raysearch.storage.tensorboard import TensorBoardWriter, format_tensorboard_command
from raysearch.storage.warm_start import get_run_location, read_warm_start, write_warm_start

log = logging.getLogger("raysearch")

BackendSelector = Callable[[BackendRequest, RunSnapshot], Backend]


class Runner:
    """Drives runs for one invocation. Simulations replace `selector` and `clock`."""

    def __init__(
        self,
        invocation: Invocation,
        selector: BackendSelector = select_backend,
        clock: Clock = time.monotonic,
    ) -> None:
        self._invocation, self._selector, self._clock = invocation, selector, clock

    def start_run(self, source: PathLike | Mapping[str, Any], options: Mapping[str, Any]) -> Run:
        """Run the experiment in `source`, a file or a mapping, as overridden by `options`."""
        user_objects: dict[str, Any] = {}
        options = convert_settings(options, user_objects)
        listener = combine_callbacks(options.pop("callbacks", None), user_objects)
        if isinstance(source, Mapping):
            source = convert_settings(source, user_objects)
            listener = combine_callbacks(source.pop("callbacks", None), user_objects) or listener
        if options.get("warm_start") is not None:
            options["warm_start"] = get_run_location(options["warm_start"])
        request = build_request(source, options)
        plan = share_table(_build_plan(request, user_objects))
        request = replace(request, table=plan.table)  # frees the copy that was read
        experiment, execution = plan.experiment, request.execution
        validate_execution(experiment, execution)
        creator = RunDirectoryCreator(request.output_path, experiment.title)
        directory = creator.directory
        try:
            with creator.acquire_lease() as lease:
                if request.table is not None:
                    directory.write_table(request.table)
                if experiment.warm_start:
                    write_warm_start(directory, plan.warm_start)
                directory.write_experiment(experiment)
                if execution.verbose:
                    print_status(f"Writing the run to {directory}")
                    if execution.address:
                        command = format_tensorboard_command(directory.location)
                        print_status(f"Follow it with: {command}")
                is_finished = self._execute_run(plan, directory, lease, execution, listener)
            if not is_finished:
                self._resume_in_subprocess(plan, directory, execution, listener)
        except BaseException as error:
            creator.roll_back(error)
            if not isinstance(error, RaysearchError):
                error.add_note(f"The finished trials are stored in {directory}, which can resume.")
            raise
        run = _open_run(directory, experiment.import_paths, plan.user_objects)
        if not (self._invocation.owns_process or run.summary["best"]):  # the CLI prints them
            for note in run.summary["notes"]:
                log.warning(note)
        return run

    def resume_run(
        self,
        path: PathLike,
        evaluations: int | None,
        trust: Collection[str],
        options: Mapping[str, Any],
    ) -> Run:
        """Finish the run at `path`, or extend each of its searches to `evaluations`.

        `options` are the execution settings, and `objective`, `space`, `model` and `callbacks`.
        """
        settings = {name: value for name, value in options.items() if value is not None}
        arguments = [settings.pop(name, None) for name in ("objective", "space", "model")]
        callbacks = settings.pop("callbacks", None)
        execution, trust = validate_settings(Execution, settings), normalize_trusted_paths(trust)
        directory = RunDirectory(path)
        # A wrong path, a corrupt run or a finished one is detected before anything is written.
        experiment = _override_budget(directory.read_experiment(), evaluations)
        user_objects = match_user_objects(experiment, *arguments)
        listener = combine_callbacks(callbacks, user_objects)
        if not has_complete_results(directory, experiment):
            check_user_objects(experiment, user_objects, "resume")
            self.continue_run(directory, evaluations, trust, execution, user_objects, listener)
        return _open_run(directory, trust, user_objects)

    def continue_run(
        self,
        directory: RunDirectory,
        evaluations: int | None,
        trust: Collection[str],
        execution: Execution,
        user_objects: Mapping[str, Any],
        listener: TrialListener | None,
        table_address: SharedFileAddress | None = None,
    ) -> None:
        """Do the work of `resume_run`, whose arguments are validated."""
        with Lease(directory.location) as lease:
            stored_experiment = directory.read_experiment()
            experiment = _override_budget(stored_experiment, evaluations)
            check_trust(experiment.import_paths, trust)
            validate_execution(experiment, execution)
            plan = load_plan(directory, experiment, user_objects, [table_address])
            if experiment.warm_start:
                plan.warm_start = read_warm_start(directory / WARM_START)
            plan.validate_searches()
            plan = share_table(plan)
            if experiment != stored_experiment:
                _check_not_shortened(directory, experiment.evaluations or 0)
                directory.write_experiment(experiment)
            is_finished = self._execute_run(plan, directory, lease, execution, listener)
        if not is_finished:
            self._resume_in_subprocess(plan, directory, execution, listener)

    def _execute_run(
        self,
        plan: Plan,
        directory: RunDirectory,
        lease: Lease,
        execution: Execution,
        listener: TrialListener | None,
    ) -> bool:
        """Finish the run, or return False if it needs an embedded Ray in a subprocess."""
        experiment, invocation, location = plan.experiment, self._invocation, directory.location
        context = WorkerContext(plan)
        engine = EngineName.RAY if execution.engine == "ray" else EngineName.LOCAL
        with ExitStack() as stack:
            progress = ProgressDisplay(experiment, execution.verbose, invocation.start_time)
            stack.enter_context(progress)
            stack.enter_context(provide_user_objects(plan.user_objects))
            stack.enter_context(context.limit_threads())
            journal = stack.enter_context(Journal(location, lease))
            tensorboard = stack.enter_context(
                TensorBoardWriter(location, experiment.primary_metric)
            )

            def on_tick(snapshot: RunSnapshot) -> None:
                lease.check_ownership()
                progress.update_progress(snapshot)
                monitor.update_progress(snapshot)

            recorder = TrialRecorder(read_trial_records(location), journal, tensorboard, listener)
            time_budget = TimeBudget(invocation.compute_deadline(experiment.time), self._clock)
            coordinator = Coordinator(plan, recorder, time_budget)
            monitor = RunMonitor(coordinator, tensorboard, experiment.evaluations is not None)
            publisher = stack.enter_context(StatusPublisher(location, monitor.sample_status))
            request = BackendRequest(
                context, directory, execution, progress.print_message, invocation.owns_process
            )
            while not coordinator.is_finished:
                backend = self._selector(request, coordinator.get_snapshot())
                if backend.requires_subprocess:
                    publisher.is_handed_over = True
                    return False
                if backend.engine is EngineName.RAY:
                    engine = backend.engine
                time_budget.reserve_shutdown_time(backend.shutdown_seconds)
                with backend:
                    run_event_loop(coordinator, backend, on_tick)
            journal.flush()
            lease.check_ownership()
            outcome = coordinator.get_outcome()
            try:
                results = build_results(plan, outcome, engine)
            except RaysearchError:
                if not (directory / SUMMARY).exists():  # an extension keeps its earlier results
                    directory.write_parquet(TRIALS, outcome.trials)
                raise
            if recorder.is_stop_requested:
                results.summary["stopped"] = True
            remove_report(directory)
            write_results(directory, results)
        lease.check_ownership()
        results.summary["seconds"] = round(self._clock() - invocation.start_time, 3)
        directory.write_summary(results.summary)
        return True

    def _resume_in_subprocess(
        self,
        plan: Plan,
        directory: RunDirectory,
        execution: Execution,
        listener: TrialListener | None,
    ) -> None:
        """Finish the run on an embedded Ray in a child process.

        Ray can be restricted to loopback only when it is imported, and the restriction is
        permanent. The caller may have imported it already, or may need a cluster later.
        """
        process = WorkerProcess(get_isolation_environment())
        execution = execution.model_copy(update={"engine": "ray"})
        invocation = replace(self._invocation, owns_process=True)
        try:
            trust = plan.experiment.import_paths
            user_objects = serialize_user_objects(plan.experiment.user_code, plan.user_objects)
            resume = partial(
                _resume_in_child,
                invocation,
                str(directory),
                trust,
                execution,
                user_objects,
                table_address=plan.table_address,
            )
            call_with_listener(process, listener, resume)
        except WorkerDiedError as error:
            raise RaysearchError(f"The run's process ended ({error}). It can be resumed.") from None
        except BaseException:  # the driver must store its trials and release its lease
            process.terminate_gracefully()
            raise
        finally:
            process.close()


def _resume_in_child(
    invocation: Invocation,
    path: str,
    trust: list[str],
    execution: Execution,
    user_objects: Mapping[str, Any],
    listener: TrialListener | None,
    table_address: SharedFileAddress | None,
) -> None:
    install_termination_handlers()
    Runner(invocation).continue_run(
        RunDirectory(path), None, trust, execution, user_objects, listener, table_address
    )


def _open_run(
    directory: RunDirectory, trust: Collection[str], user_objects: Mapping[str, Any]
) -> Run:
    run = Run(directory, trust)
    run.user_objects = dict(user_objects)
    return run


def _build_plan(request: RunRequest, user_objects: Mapping[str, Any]) -> Plan:
    check_user_objects(request.experiment, user_objects, "run")
    with provide_user_objects(user_objects):
        experiment = resolve_defaults(request.experiment, request.table)
    if request.table is not None:
        experiment.title = experiment.title or Path(experiment.data or "table").name.split(":")[-1]
        experiment.data = TABLE
    plan = Plan(experiment, request.table, user_objects)
    if experiment.warm_start:
        plan.warm_start = collect_warm_start(experiment, request.table)
        experiment.warm_start = WARM_START
    plan.validate_searches()
    return plan


def _override_budget(experiment: Experiment, evaluations: int | None) -> Experiment:
    if evaluations is None:
        return experiment
    budget = {"evaluations": evaluations, "time": None}
    return validate_settings(Experiment, experiment.model_dump() | budget)


def _check_not_shortened(directory: RunDirectory, evaluations: int) -> None:
    count = max(
        (record.evaluation + 1 for record in read_trial_records(directory.location)), default=0
    )
    if evaluations < count:
        raise InputError(
            f"The run already has {count} evaluations in a search, so --evaluations cannot be "
            f"{evaluations}. It sets the new total for each search."
        )
