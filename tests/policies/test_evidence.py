import random
from datetime import UTC, datetime, timedelta

from sectionbot.policies import gate
from sectionbot.policies.ordering import Peer
from sectionbot.policies.policy import Target
from tests.policies import builders

START = datetime(2026, 9, 1, tzinfo=UTC)
PEOPLE = [builders.person(f"p{n}", "@rm") for n in range(4)]


def test_under_required_exactly_the_approvals_from_the_first_file_on_count():
    chance = random.Random(1)
    for _ in range(200):
        needed = chance.randint(1, 3)
        policy = builders.policy(approvals=needed, evidence="required")
        has_file = [chance.random() < 0.3 for _ in range(chance.randint(0, len(PEOPLE)))]
        times = [START + timedelta(minutes=n) for n in range(len(has_file))]
        votes = [gate.Vote(PEOPLE[n], at, attached_at=at if has_file[n] else None) for n, at in enumerate(times)]
        facts = gate.Facts(policy, Target("a", "d", "s"), Peer("", "", START, START), START, START + timedelta(hours=1))

        verdict = gate.judge(facts.with_votes(chance.sample(votes, len(votes))))
        first = has_file.index(True) if any(has_file) else len(votes)
        assert verdict.without_evidence == tuple(votes[:first])
        assert (verdict.step is gate.Step.START) == (len(votes) - first >= needed)
