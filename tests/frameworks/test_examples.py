import pytest

from support.manual import ADAPTERS, blocks, check_example


@pytest.mark.parametrize("code", blocks("python", [ADAPTERS]))
def test_example_prints_what_its_comments_say(code, tmp_path):
    check_example(code, tmp_path)
