import pytest
from typer.testing import CliRunner

from sectionbot.bot.config.environment import read_signing_key
from sectionbot.bot.config.errors import ConfigError
from sectionbot.cli.main import app
from sectionbot.keys import BadKey, Purpose, SigningKey, is_signed, parse_public_keys

KEY, OTHER = SigningKey(bytes(range(32))), SigningKey(bytes(range(1, 33)))


def test_keygen_prints_two_lines_that_belong_together():
    printed = CliRunner().invoke(app, ["keygen"]).output
    lines = dict(line.split("=") for line in printed.splitlines())
    assert list(lines) == ["SECTIONBOT_SIGNING_KEY", "AIRFLOW__SECTIONBOT__PUBLIC_KEYS"]
    key = SigningKey.parse(lines["SECTIONBOT_SIGNING_KEY"])
    assert parse_public_keys(lines["AIRFLOW__SECTIONBOT__PUBLIC_KEYS"]) == (key.public,)
    assert SigningKey.parse(printed) == key
    assert CliRunner().invoke(app, ["keygen"]).output != printed


def test_a_signature_holds_only_for_its_key_purpose_and_message():
    signature = KEY.sign(Purpose.RELEASE, b"message")
    assert is_signed([OTHER.public, KEY.public], Purpose.RELEASE, b"message", signature)
    assert not is_signed([OTHER.public], Purpose.RELEASE, b"message", signature)
    assert not is_signed([KEY.public], Purpose.AUDIT_HEAD, b"message", signature)
    assert not is_signed([KEY.public], Purpose.RELEASE, b"massage", signature)
    for damaged in ("", "zz", signature[:-2]):
        assert not is_signed([KEY.public], Purpose.RELEASE, b"message", damaged)


@pytest.mark.parametrize(
    "form", ["{},{}", " {} ,\r\n {},\n", '"{} {}"', '["{}", "{}"]', "export AIRFLOW__SECTIONBOT__PUBLIC_KEYS='{},{}'"]
)
def test_public_keys_are_read_as_people_write_them(form):
    assert parse_public_keys(form.format(KEY.public.text, OTHER.public.text)) == (KEY.public, OTHER.public)


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (parse_public_keys, KEY.secret_text, "only the bot may have"),
        (parse_public_keys, f"{KEY.public.text},{OTHER.public.text[:-1]}", "Public key 2 must be"),
        (parse_public_keys, '""', "Public key 1 must be"),
        (SigningKey.parse, KEY.public.text, "This is a public key"),
        (SigningKey.parse, f"{KEY.secret_text} {OTHER.secret_text}", "several signing keys"),
        (SigningKey.parse, KEY.secret_text[:-1], "64 hex digits"),
        (SigningKey.parse, "", "64 hex digits"),
    ],
)
def test_a_wrong_key_is_refused_without_being_repeated(parse, text, cause):
    with pytest.raises(BadKey, match=cause) as refused:
        parse(text)
    assert KEY.raw.hex()[:20] not in str(refused.value)


def test_the_bot_reads_its_key_from_a_variable_or_a_file(monkeypatch, tmp_path):
    monkeypatch.delenv("SECTIONBOT_SIGNING_KEY", raising=False)
    assert read_signing_key() is None
    monkeypatch.setenv("SECTIONBOT_SIGNING_KEY", KEY.secret_text)
    assert read_signing_key() == KEY
    assert "raw" not in repr(KEY)
    (tmp_path / "key").write_text(f"\ufeff{OTHER.secret_text}\r\n")
    monkeypatch.setenv("SECTIONBOT_SIGNING_KEY_FILE", str(tmp_path / "key"))
    assert read_signing_key() == OTHER
    (tmp_path / "key").write_text(OTHER.public.text)
    with pytest.raises(ConfigError, match="SECTIONBOT_SIGNING_KEY: This is a public key"):
        read_signing_key()
