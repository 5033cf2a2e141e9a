"""The schedule of each kind of offer."""

from tests.simulation.answers import AnswerSchedule
from tests.simulation.runs import RetrySchedule, TriggerSchedule
from tests.simulation.schedule import Schedule

SCHEDULES = {
    "section": Schedule,
    "answer": AnswerSchedule,
    "trigger": TriggerSchedule,
    "retry": RetrySchedule,
}
