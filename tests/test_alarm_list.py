"""The dashboard's list of alarms and outages, under any order of interruptions."""

from hypothesis import given
from hypothesis import strategies as st

from drivewatch.messages import Frame, SceneAlarm, Verdict
from drivewatch_services.dashboard.alarm_list import AlarmList
from drivewatch_services.dashboard.entries import EntryFolder


class Live:
    """Feeds a list as a run would, a second at a time."""

    def __init__(self, settings, folder):
        self.settings, self.second, self.now = settings.dashboard.model_copy(update={"folder": str(folder)}), 0, 0.0
        self.restart_dashboard()

    def restart_dashboard(self):
        self.list = AlarmList(EntryFolder(self.settings), {}, self.now)

    def tell(self, state, since=0, paused=False):
        self.second, self.now = self.second + (not paused), self.now + 1
        origin = {"run_id": "a", "frame": self.second, "time": self.second}
        self.list.note(Frame(**origin, jpeg=b""), self.now)
        if state == "restarted":
            self.list.note(SceneAlarm(state="starting"), self.now)
        elif state:
            reasons = ["rain"] if state == "alarm" else []
            self.list.note(SceneAlarm(**origin, state=state, reasons=reasons, since_frame=since), self.now)
        self.list.step(self.now)

    def spans(self):
        return [(each.start_s, each.end_s, each.unwatched) for each in self.list.entries if each.kind == "alarm"]


@given(st.lists(st.sampled_from(["pause", "monitor", "dashboard", "silence"]), max_size=5))
def test_no_interruption_splits_shortens_or_erases_an_alarm(defaults, tmp_path_factory, interruptions):
    live = Live(defaults, tmp_path_factory.mktemp("list"))
    live.tell("clear")
    live.tell("alarm", since := 2)
    for interruption in interruptions:
        if interruption == "dashboard":
            live.restart_dashboard()
        else:
            states = {"pause": ["unavailable"], "monitor": ["restarted", "starting"], "silence": ["", ""]}[interruption]
            for state in states:
                live.tell(state, paused=interruption == "pause")
            since = live.second + 1
        live.tell("alarm", since)
    live.tell("clear")
    assert live.spans() == [(2, live.second, False)]
    outages = [each for each in live.list.entries if each.kind == "outage"]
    assert bool(outages) == bool(interruptions) and all(each.ended_at for each in outages)


def test_an_alarm_that_ended_unseen_is_not_joined_to_the_next(defaults, tmp_path):
    live = Live(defaults, tmp_path)
    live.tell("alarm", 1)
    live.tell("alarm", 1)
    live.second += 10
    (tmp_path / "entry-99.json").write_text("{")
    live.restart_dashboard()
    live.tell("alarm", 9)
    assert live.spans() == [(1, 2, True), (13, 13, False)]


def test_a_restart_that_is_too_quick_for_silence_is_an_outage_too(defaults, tmp_path):
    live = Live(defaults, tmp_path)
    for sender in ("first", "first", "second"):
        live.tell("clear")
        live.list.note(Verdict(run_id="a", frame=live.second, time=live.second, state="clear", sender=sender), live.now)
    live.tell("clear")
    assert [(each.monitors, each.start_s, each.ended_at) for each in live.list.entries] == [(["scene"], 2, 4)]
