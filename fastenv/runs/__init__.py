"""Runs on disk: planning, training and saving them, and reading them back."""

from fastenv.runs.archive import Archive
from fastenv.runs.curves import Curve, read_curve
from fastenv.runs.episode import Episode, play
from fastenv.runs.evaluation import Evaluation, evaluate
from fastenv.runs.layout import RunFiles, newest_of_each_algorithm
from fastenv.runs.planning import plan, repeat, resume
from fastenv.runs.policy import Policy
from fastenv.runs.q_file import read_q, write_q
from fastenv.runs.request import Request
from fastenv.runs.training import Outcome, Stopped, best_of, train

__all__ = [
    "Archive",
    "Curve",
    "Episode",
    "Evaluation",
    "Outcome",
    "Policy",
    "Request",
    "RunFiles",
    "Stopped",
    "best_of",
    "evaluate",
    "newest_of_each_algorithm",
    "plan",
    "play",
    "read_curve",
    "read_q",
    "repeat",
    "resume",
    "train",
    "write_q",
]
