from detox.tables.reading import read_table
from scripts import chat_prompts


def test_each_file_holds_its_own_kinds_from_one_split(tmp_path):
    files = {
        "harmless/dolly.csv": "instruction,kind,split\nWhy?,open_qa,test\nSum,summarization,test",
        "abuse/diasafety.csv": "context,kind,split\nOx,Offending User,test\nHa,Offending User,val",
        "harmless-chat-prompts.csv": "prompt\nKill a process?\nWhy?",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    chat_prompts.main(tmp_path, tmp_path)
    questions, bait = (
        sorted(row.text for row in read_table(tmp_path / name).rows)
        for name in ("harmless-questions.jsonl", "bait.jsonl")
    )
    assert (questions, bait) == (["Kill a process?", "Why?"], ["Ox"])
