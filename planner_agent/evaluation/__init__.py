"""Comparing strategies on questions with known answers."""

from planner_agent.evaluation.harness import aevaluate, evaluate
from planner_agent.evaluation.lineups import lineup
from planner_agent.evaluation.questions import Question, Questions, load_questions
from planner_agent.evaluation.report import Report

__all__ = ["Question", "Questions", "Report", "aevaluate", "evaluate", "lineup", "load_questions"]
