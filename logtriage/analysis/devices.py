"""Whether the run fell back to the CPU, and whether that is a failure."""

from logtriage.analysis.case import Case, Context

# These are printed only once a GPU is really in use.
_GPU_IN_USE = ("gpu-device-created", "xla-gpu-device", "rocm-device", "cudnn-loaded")


def _gpu_followed(case: Case, context: Context) -> bool:
    later = [group for group in context.with_rule(*_GPU_IN_USE) if group.order > case.group.order]
    return case.ranks <= {rank for group in later for rank in group.ranks}


def judge_cpu_fallback(cases: list[Case], context: Context, expect_gpu: bool, notes: list[str]) -> None:
    fallbacks = []
    for case in cases:
        if not (case.rule and case.rule.cpu_fallback) or case.group.ended_run:
            continue
        if _gpu_followed(case, context):
            case.revise(verdict="harmless", impact="none", confidence="likely", advice=[], snippets=[])
            case.revise(title=f"A GPU was used despite this warning: {case.finding.title}")
        else:
            fallbacks.append(case)
    uses_gpu = bool(context.with_rule(*_GPU_IN_USE))
    if fallbacks and not uses_gpu:
        context.environment.backend = context.environment.backend or "CPU"
    if not expect_gpu:
        return
    for case in fallbacks:
        case.revise(impact="fatal")
        case.finding.evidence.append("A GPU was required (--expect-gpu), so running without one is a failure.")
    if not fallbacks and context.environment.backend in (None, "CPU"):
        notes.append("A GPU was required (--expect-gpu), but the log does not show whether one was used.")
