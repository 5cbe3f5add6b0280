"""Which URLs must be kept out of the configuration, since an artifact holds that."""

import pytest

from tiercel.environments.indexes.declared import has_credentials


@pytest.mark.parametrize(
    "url",
    [
        "https://token@host.invalid/web.git",
        "HTTP://user:secret@host.invalid/web.git",
        "https://user:se/cret@host.invalid/web.git",
        "ssh://user@corp:secret@host.invalid/web.git",
        "shop @ git+ssh://user:secret@host.invalid/shop.git",
    ],
)
def test_a_password_or_a_token_is_found(url):
    assert has_credentials(url)


@pytest.mark.parametrize(
    "url",
    [
        "ssh://git@host.invalid:22/web.git",
        "git@host.invalid:team/web.git",
        "shop @ git+https://host.invalid:8443/shop.git@v1",
        "shop @ git+ssh://git@host.invalid/shop.git@v1",
        "../web@2.git",
    ],
)
def test_a_user_for_ssh_a_port_and_a_revision_are_no_secrets(url):
    assert not has_credentials(url)
