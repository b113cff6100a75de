RULES = "version: 2\nrules:\n  - {name: rivals, words: [Acme]}\n"


def checked(run_detox, folder, text):
    (folder / "policy.yaml").write_text(text)
    return run_detox("check", folder / "policy.yaml")


def test_examples_that_hold_give_status_0(run_detox, tmp_path):
    examples = "examples:\n  pass: [It ships on Monday.]\n  catch: [Try Acme.]\n"
    status, out, _ = checked(run_detox, tmp_path, RULES + examples)
    assert (status, out) == (0, "2 of 2 examples are judged as listed.\n")


def test_each_miss_is_named_with_its_line_and_gives_status_1(run_detox, tmp_path):
    examples = "examples:\n  pass:\n    - Fine.\n    - Acme, yes.\n  catch: [Try Globex.]\n"
    status, out, _ = checked(run_detox, tmp_path, RULES + examples)
    assert status == 1
    assert [line.partition("policy.yaml:")[2] or line for line in out.splitlines()] == [
        "7: 'Acme, yes.' should pass, but 'rivals' catches 'Acme' at 1.00.",
        "8: 'Try Globex.' should be caught, but scores 0.00.",
        "1 of 3 examples are judged as listed.",
    ]


def test_a_policy_without_examples_is_only_checked_for_mistakes(run_detox, tmp_path):
    assert checked(run_detox, tmp_path, RULES)[:2] == (
        0,
        "The policy is valid. It lists no examples to test.\n",
    )
    status, _, error = checked(run_detox, tmp_path, RULES.replace("words", "word"))
    assert status == 2 and "line 3" in error
