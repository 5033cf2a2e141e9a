"""The key with which the tests' bots sign, and which their Airflows trust."""

from sectionbot.keys import PUBLIC_KEYS_VARIABLE, SIGNING_KEY_VARIABLE, SigningKey

KEY = SigningKey(bytes(range(100, 132)))
BOT_ENVIRONMENT = {SIGNING_KEY_VARIABLE: KEY.secret_text}
AIRFLOW_ENVIRONMENT = {PUBLIC_KEYS_VARIABLE: KEY.public.text}
