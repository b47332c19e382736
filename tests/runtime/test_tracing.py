"""One nested trace a run."""

import pytest
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from planner_agent import create_planner_agent, read_only
from planner_agent.testing import ScriptedModel

PATHS = {
    "planner_agent/plan/planner",
    "planner_agent/schedule/a/react/act/look",
    "planner_agent/schedule/b/react/reason/worker",
    "planner_agent/schedule/b/react/act/look",
    "planner_agent/respond/responder",
}


@pytest.fixture
def agent():
    @read_only
    def look() -> str:
        return "seen"

    script = {"b": [("look", {}), "Done."]}
    model = ScriptedModel(plan='a = look()\nb = task("Think", a)\nend', subtasks=script, latency=0.02)
    return create_planner_agent(model, [look])


def test_langsmiths_run_tree(run, agent):
    def paths(node, above=""):
        assert node.end_time
        return {above + node.name}.union(*(paths(child, f"{above}{node.name}/") for child in node.child_runs))

    collector = RunCollectorCallbackHandler()

    run(agent, {"goal": "g"}, {"callbacks": [collector]})

    (root,) = collector.traced_runs
    assert paths(root) >= PATHS


def test_opentelemetry_spans(run, agent):
    openinference = pytest.importorskip("openinference.instrumentation.langchain")
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrumentor = openinference.LangChainInstrumentor()
    instrumentor.instrument(tracer_provider=provider)
    try:
        run(agent, {"goal": "g"})
    finally:
        instrumentor.uninstrument()

    spans = {span.context.span_id: span for span in exporter.get_finished_spans()}

    def path(span):
        return f"{path(spans[span.parent.span_id])}/{span.name}" if span.parent else span.name

    assert set(map(path, spans.values())) >= PATHS
    assert len({span.context.trace_id for span in spans.values()}) == 1
