"""A scripted model for LangChain and deepagents."""

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage


class Scripted(GenericFakeChatModel):
    seen: list

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        self.seen[:] = messages
        return super()._generate(messages, *args, **options)

    @property
    def replies(self):
        """The tools' answers, as the model last received them."""
        return [message for message in self.seen if message.type == "tool"]


def scripted(*calls):
    """It makes each (name, arguments) call in turn, then says "done"."""
    turns = [
        AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": f"call{number}"}])
        for number, (name, arguments) in enumerate(calls)
    ]
    return Scripted(messages=iter([*turns, AIMessage("done")]), seen=[])
