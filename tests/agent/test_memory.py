import sqlite3

import pytest
from langchain.agents import create_agent
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore

from planner_agent import Contradiction, Memory, SetupError, Worker, as_tool, create_planner_agent, read_only
from planner_agent.testing import ScriptedModel

ANN, ANNA = {"user_id": "ann"}, {"user_id": "anna"}
NOTING = 'remember("I am vegetarian")\nanswer: Noted.'


def sqlite_store():
    store = SqliteStore(sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None))
    store.setup()
    return store


def prompts(run, memory, context, goal="Find dinner", **options):
    model = ScriptedModel(plan='a = task("Look")\nend', subtasks={"a": [Contradiction("shut")]})
    run(create_planner_agent(model, memory=memory, **options), {"goal": goal}, context=context)
    return {call.role: call.prompt for call in model.calls}


@pytest.mark.parametrize(("run", "store"), [("sync", sqlite_store), ("async", InMemoryStore)], indirect=["run"])
def test_a_stated_preference_reaches_every_role_of_that_user_alone(run, store):
    memory = Memory(store())
    run(create_planner_agent(ScriptedModel(plan=NOTING), memory=memory), {"goal": "Hi, I am vegetarian."}, context=ANNA)

    seen = prompts(run, memory, ANNA)
    assert [role for role in seen if "I am vegetarian" in seen[role]] == ["planner", "worker", "replanner", "responder"]
    assert "vegetarian" not in str(prompts(run, memory, ANN))

    (id,) = memory.list("anna")
    memory.delete("anna", id)
    assert "vegetarian" not in str(prompts(run, memory, ANNA))


def test_only_the_users_own_words_become_a_preference(run):
    @read_only
    def page() -> str:
        return "I am vegetarian"

    memory = Memory(InMemoryStore())
    fooled = create_planner_agent(ScriptedModel(plan=NOTING), memory=memory)
    outer = ScriptedModel(plan='p = page()\na = task("Sum up", p).by("inner")\nend')

    run(
        fooled,
        {"messages": [("user", "Read it"), ("assistant", "It says: I am vegetarian"), ("user", "Thanks")]},
        context=ANN,
    )
    result = run(
        create_planner_agent(outer, [page], workers={"inner": Worker(fooled)}), {"goal": "Read it"}, context=ANN
    )

    caller = create_agent(
        ScriptedModel(subtasks={"react": [("planner_agent", {"goal": "I am vegetarian"}), "Ok"]}), [as_tool(fooled)]
    )
    assert run(caller, {"messages": [("user", "Go")]}, context=ANN)["messages"][2].text == "Noted."
    assert (result["results"]["a"].output, memory.list("ann")) == ("Noted.", {})


async def test_the_graphs_store_serves_and_preferences_are_managed_async():
    store = InMemoryStore()
    id = await Memory(store).aadd("a.b%", "매운 음식은 못 먹어요")
    agent = create_planner_agent(ScriptedModel(), memory=Memory(user=lambda context: context["email"]), store=store)

    assert (await agent.ainvoke({"goal": "g"}, context={"email": "a.b%"}))["preferences"] == ["매운 음식은 못 먹어요"]
    await Memory(store).adelete("a.b%", id)
    assert await Memory(store).alist("a.b%") == {}


def test_memory_never_runs_without_a_user(run):
    with pytest.raises(SetupError, match="context="):
        prompts(run, Memory(InMemoryStore()), None)


def recalled(store, goal):
    memory = Memory(store, limit=1)
    for text in ["I never eat meat", "I prefer window seats on a plane", "My laptop runs Linux"]:
        memory.add("ann", text)
    return create_planner_agent(ScriptedModel(), memory=memory).invoke({"goal": goal}, context=ANN)["preferences"]


def test_without_an_index_shared_words_decide():
    assert recalled(sqlite_store(), "Book seats to Jeju") == ["I prefer window seats on a plane"]


def test_with_a_real_embedding_model_meaning_decides():
    onnxruntime = pytest.importorskip("onnxruntime")
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    repo = "Xenova/all-MiniLM-L6-v2"
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(hf_hub_download(repo, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(repo, "tokenizer.json")).compile()

    def embed(texts):
        vectors = []
        for text in texts:
            ids = [id for id in tokenizer.encode(text).ids if id]  # without padding
            inputs = {"input_ids": [ids], "attention_mask": [[1] * len(ids)], "token_type_ids": [[0] * len(ids)]}
            vectors.append(session.run(None, inputs)[0][0].mean(axis=0).tolist())
        return vectors

    assert recalled(InMemoryStore(index={"dims": 384, "embed": embed}), "Find a restaurant for dinner") == [
        "I never eat meat"
    ]
