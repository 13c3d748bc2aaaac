"""`layerscope summary`: what a model is made of, without running it."""

from typing import TYPE_CHECKING

from app.commands.console import progress_bar, say
from app.commands.options import Batch, ForGpu, ModelOptions, first_stage, model_command, tell_notes
from app.commands.printing import print_lines, print_table
from engine.errors import DeviceError, InputError
from engine.wording import counted

if TYPE_CHECKING:
    from engine.planning import Plan


@model_command
def summary(
    options: ModelOptions,
    batch: Batch = None,
    gpu: ForGpu = None,
) -> None:
    """List a model's shapes, parameters, FLOPs and device memory."""
    from engine.formats import Refusal, load_outline, refuse
    from engine.graph import listing_of, show, with_batch
    from engine.planning import make_plans, plan_for_absent
    from engine.reports import layers_table
    from engine.runtime import check_bf16, stored_findings

    try:
        with progress_bar() as progress:
            model, problems = load_outline(options.model, **options.settings, progress=progress)
    except Refusal as refusal:
        if refusal.listing:
            print_table(layers_table(refusal.listing))
        raise
    model = first_stage(model)
    tell_notes(model)
    build = options.variant(model, batch).options
    graph = with_batch(model.graph, build.batch) if build.batch > 1 else model.graph
    print_table(layers_table(listing_of(graph)))
    kinds = {x: f", {graph.type(x)}" if graph.type(x).quantised else "" for x in graph.inputs}
    gflop = sum(map(graph.flops, graph.nodes)) / 1e9
    print_lines([
        f"{model.name}: {counted(len(graph.nodes), 'layer')}, "
        f"{counted(graph.parameters, 'parameter')}, {gflop:,.3f} GFLOP a run, "
        f"head {model.head.kind}",
        *(f"Input {name}: {show(graph.shapes[name])}{kinds[name]}" for name in graph.inputs),
        *(f"Output {name}: {show(shape)}" for name, shape in graph.results.items()),
    ])  # fmt: skip
    for name, op in graph.custom.items():
        print_lines(
            [f"Custom layer {name}: {op.kernel} in {op.file.name}; its FLOPs are not known"]
        )
    if model.own_size:
        print_lines(["It runs at each image's own size. --input-size gives another size here."])
    refuse(problems)
    if gpu is not None:
        if options.device or options.split or options.host:
            raise InputError(
                "--for names an absent GPU, so it excludes --device, --host and --split."
            )
        plan = plan_for_absent(model, gpu, build)
        _print_plan(plan, f"For {plan.target.architecture.title}", with_kernels=True)
        return
    try:
        devices = options.select_devices(model)
    except DeviceError as error:
        if options.device or options.split or options.host:
            raise
        size = graph.parameters * (2 if build.precision.startswith("fp16") else 4)
        print_lines([f"Device memory: at least {size / 1e6:,.2f} MB, for the weights"])
        say(f"The rest of the memory depends on the device. {error}")
        return
    if build.precision == "bf16":
        for device in devices:
            check_bf16(device)
    findings = [stored_findings(device) for device in devices]
    for plan in make_plans(model, devices, build, findings):
        _print_plan(plan, f"On {plan.target.device.label}")


def _print_plan(plan: "Plan", where: str, with_kernels: bool = False) -> None:
    from engine.reports import integers_sentence, kernels_table, memory_table

    launches = counted(sum(len(step.launches) for step in plan.steps), "launch", "launches")
    print_lines([f"{where}: {counted(len(plan.steps), 'step')}, {launches}"])
    print_lines([integers_sentence(plan.steps), ""] if plan.graph.quantised else [""])
    if with_kernels:
        print_table(kernels_table(plan.steps))
    print_table(memory_table(plan.memory))
