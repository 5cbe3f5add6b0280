"""Bearer tokens that name a user and cannot be made without the secret."""

import hmac


def issue(secret: bytes, user: str) -> str:
    return f"{user}.{hmac.digest(secret, user.encode(), 'sha256').hex()}"


def verify(secret: bytes, token: str) -> str | None:
    """The user whom the token names, or None if it is forged."""
    user = token.rpartition(".")[0]
    return user if hmac.compare_digest(token.encode(), issue(secret, user).encode()) else None
