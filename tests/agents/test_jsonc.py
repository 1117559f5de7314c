import pytest

from pathguard.agents.setup.jsonc import Document


@pytest.mark.parametrize(
    "text",
    [
        '{ "a": 1 // note\n,}\n',
        '{\n  "a": 1,\n  // note \n}',
        '{\n  "a": "//" // note\t\r\n}',
        "{ // note \n}",
    ],
    ids=["a comma below it", "a space after it", "a tab after it", "nothing else"],
)
def test_adding_and_removing_beside_a_line_comment_gives_the_text_back(text):
    document = Document(text)
    document.put(("b",), 2)
    document.remove(("b",))
    assert document.text == text
