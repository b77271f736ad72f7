"""Courses for the single lens."""

from snapcube_export.networks.base import Network
from snapcube_export.training.course import Course

COURSES: dict[type[Network], type[Course]] = {}
