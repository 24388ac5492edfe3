import pytest

from aucwatch.config.load import load_config
from aucwatch.errors import ConfigError


@pytest.fixture
def load(tmp_path):
    def load(text, loader=load_config):
        path = tmp_path / "aucwatch.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return loader(path)

    return load


@pytest.fixture
def refusal(load, tmp_path):
    """The message for a bad config, after its file name."""

    def refusal(text):
        with pytest.raises(ConfigError) as caught:
            load(text)
        message = str(caught.value)
        assert "\n" not in message
        assert message.startswith(f"{tmp_path / 'aucwatch.yaml'}:")
        return message.removeprefix(f"{tmp_path / 'aucwatch.yaml'}:")

    return refusal
