"""What `compat/` assumes of LangChain's chat models. No request is sent."""

from langchain_core.language_models import FakeListChatModel
from langchain_openai import ChatOpenAI

from planner_agent.compat.models import model_name, model_settings, streams_chat_completions


def openai(**settings):
    return ChatOpenAI(model="some-model", api_key="unused", **settings)


def test_a_model_without_a_name_is_known_by_its_kind():
    assert (model_name(openai()), model_name(FakeListChatModel(responses=[]))) == ("some-model", "fake-list-chat-model")


def test_settings_tell_models_apart_and_hold_no_key():
    assert model_settings(openai(temperature=0)) != model_settings(openai(temperature=1))
    assert "unused" not in model_settings(openai())


def test_only_chat_completions_that_stream_count():
    models = [openai(), openai(use_responses_api=True), openai(disable_streaming=True)]

    assert [streams_chat_completions(model, {}, []) for model in models] == [True, False, False]
