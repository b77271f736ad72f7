"""The server's certificate."""

import ssl
from pathlib import Path


def server_context(certificate: Path, key: Path | None) -> ssl.SSLContext:
    """Without a `key`, the certificate's file holds that too. Raises ValueError, for the config."""

    def refuse_passphrase() -> str:  # OpenSSL would wait for one at the terminal
        raise ValueError("the key has a passphrase; remove it with openssl pkey")

    for name, path in ("certificate_file", certificate), ("key_file", key or certificate):
        try:
            path.open("rb").close()
        except OSError as error:
            raise ValueError(f"{name}: cannot read {path} ({error.strerror})") from error
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, refuse_passphrase)
    except ssl.SSLError as error:
        raise ValueError(
            f"cannot use {certificate} ({error.reason or 'no PEM certificate and key'}); "
            "certificate_file and key_file must be a certificate and its own key, in PEM"
        ) from error
    return context
