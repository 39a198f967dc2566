import json
import string
from types import ModuleType

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradviz.core.masking.mask import Mask

VALUE = "hun" + "ter"  # A plain word: only its name gives it away.
BODY = "Ab3" * 12
PEM = "-----BEGIN RSA PRIVATE" + " KEY-----\n@\n@==\n-----END RSA PRIVATE" + " KEY-----"

IN_CODE = [
    'PASSWORD = "@"',
    "db_password: str = '@'",
    'token: Optional[str] = "@"',
    'self.apiKey = b"@"',
    'connect(host="db", passwd="@", port=1)',
    'def f(a, client_secret="@"):',
    'config = {"lr": 1, "api_key": "@"}',
    'config = {\n    "auth_token":\n        "@",\n}',
    'os.environ["HF_TOKEN"] = "@"',
    'os.environ.setdefault("WANDB_API_KEY", "@")',
    'x = os.getenv("DB_PASS", "@")',
    'x = os.getenv("TOKEN", default="@")',
    'token = os.environ.get("X", "@")',
    'password = os.environ.get("X") or "@"',
    'parser.add_argument("-k", "--api-key", type=str, default="@")',
    'flags.DEFINE_string("password", "@", "help")',
    'run(["tool", "--token", "@"])',
    'os.system("tool --token @ --fast")',
    'headers = {"Authorization": "Bearer " + "@"}',
    'wandb.login(key="@")',
    'login("@")',
    'dbpass = "@"',
    'HFTOKEN = "@"',
    'PASS = "@"',
    'mlflow_pass = "@"',
    'prod_token_v2 = "@"',
    'token_value = "@"',
    'slack_webhook = "@"',
    'config.set("db", "password", "@")',
    'os.system("mysql -u root -p@ db")',
    'os.system("sshpass -p @ ssh host")',
    'os.system("wandb login @1234")',
    'api_key = "@" if in_use else "@"',
    'token: str = field(default="@")',
    'setattr(config, "password", "@")',
    'fail("token=" + "@")',
    'get(url, auth=("me", "@"))',
    'SECRET = (\n    "@"\n    "@"\n)',
    'SECRET_KEY_BASE = """\n@\n  @\n"""',
    'password = \\\n    "@"',
    'password = b64decode("@")',
    'if password == "@":',
    'API_KEYS = ["@", "@"]',
    "x = 1  # password: @",
    '# PASSWORD = "@"',
    'dsn = "host=db password=@ user=me"',
    'text = \'{"password": "@"}\'',
    'text = "{\\"password\\": \\"@\\"}"',
    'settings = """\nuser: me\npassword: @ and @\n"""',
    f'data = """{PEM}"""',
]
IN_TEXT = [
    "upload failed: token=@",
    "it didn't work with password=@, sorry",
    "train.py --api-key @ --max-tokens 512",
    "train.py --hf_token=@",
    "PGPASSWORD=@ psql",
    "Incorrect API key provided: @.",
    "wrong password '@'",
    "Authorization: Bearer @",
    "X-Api-Key: @",
    "sent Bearer @_1",
    "<password>@</password>",
    "password=@(1",
    "Cookie: a=@; b=@",
    "private_key: |\n  @\n  @\nother: 1",
    "Server=db;Pwd=@;Database=x",
    "https://host/a?x=1&sig=@&y=2",
    "https://host/a?X-Amz-Signature=@",
    "https://host/a?key=@",
    "https://host/a?jwt=@&pass=@",
    "curl -u me:@ host",
    PEM,
]
ORDINARY_CODE = [
    'pad_token = "<pad>"',
    'token = "[CLS]"',
    'eos_token = "end"',
    "key = tf.matmul(x, w)",
    'key = layers.Dense(64, name="key", activation="relu")(x)',
    "layers.MultiHeadAttention(num_heads=2, key_dim=64)",
    "token = next(it)",
    'token = tokenizer.encode("hello")',
    'password = os.environ["DB_PASSWORD"]',
    'password = os.getenv("DB_PASSWORD")',
    'password = getpass("Yours: ")',
    "login(token=token, api_key=args.api_key)",
    'headers = {"Authorization": f"Bearer {token}"}',
    'LABEL_KEY = "label"',
    'sorted(rows, key="val_loss")',
    'for name in ("query", "key", "value"):',
    'columns = ["token", "label"]',
    'password_file = "secrets.txt"',
    'parser.add_argument("--api-key", help="for the server")',
    'if token:\n    print("yes")',
    'secret = tf.Variable(1.0, name="w")',
    "use_auth_token = True",
    "# token: one word of the input",
    'forward_pass = "eager"',
    'key_value = "encoder"',
    'os.system("mysql -u root -p --port 3306")',
]
ORDINARY_TEXT = [
    "train.py --max-tokens 512 --tokenizer bert --pad-token 0 --use-auth-token --epochs 3",
    "The gradient of token_embedding/embeddings and attention/key/kernel is None.",
    "attention/key: 1.5e-05, token:0, secret:0 and token_embedding_1/embeddings",
    "KeyError: 'conv2d_1'",
    "forward pass: ReadVariableOp",
    "the token is missing, and the password was wrong",
    "http://localhost:6006/a@b?page=2 and ssh://git@host/x",
    "sk-learn-style-estimators-are-fine",
    "key = tf.matmul(x, w)",
]


@pytest.mark.parametrize("form", IN_CODE)
def test_a_named_literal_is_masked_in_code_and_in_a_message_that_quotes_it(form):
    code = form.replace("@", VALUE)
    masked = Mask().code(code)
    assert VALUE not in masked and VALUE not in Mask().text(code)
    assert masked.count("\n") == code.count("\n") and Mask().code(masked) == masked


@pytest.mark.parametrize("form", IN_TEXT)
def test_a_named_value_is_masked_in_text(form):
    masked = Mask().text(form.replace("@", VALUE))
    assert VALUE not in masked and Mask().text(masked) == masked


@pytest.mark.parametrize("code", ORDINARY_CODE)
def test_ordinary_code_stays(code):
    assert Mask().code(code) == code


@pytest.mark.parametrize("text", ORDINARY_TEXT)
def test_ordinary_text_stays(text):
    assert Mask().text(text) == text


@pytest.mark.parametrize(
    "token",
    [
        *(start + BODY for start in ("hf_", "ghp_", "github_pat_", "glpat-", "sk-proj-", "xoxb-", "AIza")),
        "AKIA" + "A1" * 8,
        ".".join(["eyJ" + BODY, BODY, BODY]),
    ],
)
def test_a_well_known_shape_needs_no_name(token):
    assert Mask().text(f"refused {token}, sorry") == "refused ***, sorry"
    assert Mask().code(f'x = "{token}"') == 'x = "***"'


def test_a_tuple_of_values_is_masked_whole():
    assert (
        Mask().code(f'PASSWORD, USER = "{VALUE}", "me"\nx = "a"') == 'PASSWORD, USER = "***", "***"\nx = "a"'
    )


def test_a_flag_takes_as_many_values_as_its_name_says():
    arguments = ["--api-keys", "a1", "b2", "--use-auth-token", "data.csv", "--token", "c3", "more.csv"]
    assert [one for one in Mask().arguments(arguments) if not one.startswith("--")] == [
        *("***", "***", "data.csv", "***", "more.csv")
    ]


def test_a_setting_without_dashes_takes_a_value():
    arguments = ["--opts", "DB.PASSWORD", VALUE, "secrets.json", "data.csv"]
    assert Mask().arguments(arguments) == ["--opts", "DB.PASSWORD", "***", "secrets.json", "data.csv"]


def test_values_are_learnt_from_the_variables_of_a_program_that_failed(tmp_path):
    program = """
class Client:
    def __init__(self):
        self.config = {"db": {"password": read("a")}}
    def __getattr__(self, name):
        raise SystemExit("its code was run")
    def send(self, api_key, token="zebra"):
        raise OSError
try:
    Client().send(read("b") + "\\n")
except OSError as error:
    raise ValueError from error
"""
    settings, mask = ModuleType("settings"), Mask()
    settings.HUB_TOKEN, settings.pwd = VALUE + "c", str(tmp_path)
    with pytest.raises(ValueError) as caught:
        exec(program, {"read": lambda letter: VALUE + letter, "settings": settings})
    mask.learn_error(caught.value)
    assert mask.text(f"{VALUE}a, {VALUE}b, {VALUE}c, zebra") == "***, ***, ***, zebra"
    assert mask.text(str(tmp_path)) == str(tmp_path)


def test_a_url_keeps_all_but_its_secret():
    assert Mask().text(f"postgres://me:{VALUE}@1@db:5/x") == "postgres://me:***@db:5/x"
    assert Mask().text(f"https://{BODY}@host/x?token={VALUE}&page=2") == "https://***@host/x?token=***&page=2"


def test_the_end_of_a_key_is_masked_without_its_beginning():
    assert "Ab3" not in Mask().code(
        PEM.replace("@", (BODY * 2)[:64], 1).replace("@", "Ab3").split("\n", 1)[1]
    )


def test_values_are_learnt_from_the_environment_and_the_script(monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", VALUE + "-one")
    mask = Mask()
    mask.learn_process()
    mask.learn_code(f'PASSWORD = "{VALUE}2"\ntoken = "dense"')
    assert mask.text(f"{VALUE}-one, {VALUE}2 and dense") == "***, *** and dense"


def test_a_short_password_spoils_no_name_or_fixed_word():
    finding = {"severity": "error", "variables": ["error/kernel"], "message": "an error in errors"}
    assert Mask(["--password", "error"]).data(finding) == finding | {"message": "an *** in errors"}


@given(
    st.sampled_from(["--api-key", "--password", "--hfToken", "--client_secret"]),
    st.text(string.ascii_letters + string.digits + string.punctuation.replace("*", "") + " é", max_size=30),
    st.booleans(),
)
def test_a_secret_argument_is_masked_wherever_it_appears(flag, tail, joined):
    value = "Zq9x" + tail
    arguments = ["--max-tokens", "512", *([f"{flag}={value}"] if joined else [flag, value]), "--fast"]
    mask = Mask(arguments)
    assert " ".join(mask.arguments(arguments)) == f"--max-tokens 512 {flag}{'=' if joined else ' '}*** --fast"
    assert "Zq9x" not in mask.text(f"refused {value} and {value!r}")


@given(st.lists(st.sampled_from([*"\"'\\\n=:,()[]{}# @", "token", "password", "--", "://", '"""', "a1"])))
def test_any_text_keeps_its_lines(pieces):
    text = "".join(pieces)
    assert Mask().code(text).count("\n") == Mask().text(text).count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "piece",
    ["a", " ", "key=", "key='", "token ", "://a:", "eyJ-", "sk-", '"\\', "(", "1.", "-----BEGIN ", "A\n"],
)
def test_a_long_hostile_line_is_no_trouble(piece):
    """A pattern that backtracks would need hours."""
    text = "password " + piece * (100_000 // len(piece))
    assert Mask().text(text).startswith("password ") and Mask().code(text).startswith("password ")


@pytest.mark.parametrize("before", [0, 1, 285, 286, 5000])
def test_a_token_is_masked_wherever_it_stands_among_a_graphs_names(before):
    token = "hf_" + "a1B2" * 8
    masked = Mask().json(json.dumps(["abc"] * before + [f"scope/{token}"]), "nodes")
    assert token not in masked and json.loads(masked)[:before] == ["abc"] * before
