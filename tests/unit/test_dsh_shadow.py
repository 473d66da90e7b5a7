import pytest

from postil.hosts.dsh.reader import LogReader
from postil.hosts.dsh.surface import Node, shadow_plan
from tests.harness.dsh_logs import SyntheticLog, user_message


def surface(picture):
    """Seqs in surface order: `*` marks the prompt, `!` a standing node, and `9<7` a result."""
    nodes = []
    for word in picture.split():
        seq, _, caller = word.strip("*!").partition("<")
        messages = ("prompt",) if "*" in word else ()
        nodes.append(Node(int(seq), messages, "!" in word, int(caller) if caller else None))
    return nodes


@pytest.mark.parametrize(
    ("picture", "runs"),
    [
        pytest.param("1! 2 3 4* 5", [[4, 5]], id="the last turn"),
        pytest.param("1! 2* 3 4 5", [[2, 3, 4, 5]], id="later turns go too"),
        pytest.param("1! 90 4* 5", [[4, 5]], id="a summary of earlier turns stays"),
        pytest.param("1! 2* 90 4 5", [[2, 90, 4, 5]], id="a later edit goes with its reply"),
        pytest.param("1! 2* 3! 4! 5 90! 8 9", [[2], [5], [8, 9]], id="standing nodes part runs"),
        pytest.param("2* 3 4<3 90<3 6", [[2, 3, 4, 90, 6]], id="a call goes with its results"),
        pytest.param("1 2* 3<1 4", [[2], [4]], id="a call that stays keeps its result"),
    ],
)
def test_plan(picture, runs):
    nodes = surface(picture)
    plan = shadow_plan(nodes, "prompt")
    assert [list(run) for run in plan.runs] == runs
    assert plan.tail[0] == runs[0][0]
    assert plan.tail == tuple(node.seq for node in nodes[-len(plan.tail) :])


def test_a_prompt_that_left_the_context_has_no_plan():
    assert shadow_plan(surface("1! 90 5"), "prompt") is None


def test_the_plan_for_a_log_spares_instructions_and_follows_shortened_results(sandbox):
    log = SyntheticLog(sandbox)
    log.turn("Q1", "A1")
    log.turn("Q2", "A2", ["long output"])
    prompt, call, result, reply = log.surface[3:]
    log.node("user/message", user_message("rules", "Rules", kind="agent-instructions"))
    clock = log.node("user/message", user_message("clock", "Noon", kind="time-context"))
    shortened = log.replace("tool/result", {}, result, result)
    log.flush()
    reader = LogReader(log.folder, log.id)
    reader.step()
    plan = shadow_plan(reader.state.folded.surface, "prompt-2")
    assert plan.runs == ((prompt, call, shortened, reply), (clock,))
