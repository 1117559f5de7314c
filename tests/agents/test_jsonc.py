from pathguard.agents.setup.jsonc import Document


def test_a_comma_on_the_line_below_a_comment_leaves_no_line_break_behind():
    text = '{ "a": 1 // note\n,}\n'
    document = Document(text)
    document.put(("b",), 2)
    document.remove(("b",))
    assert document.text == text
