"""Keeps the teacher's stored answers out of a released assignment; see docs/classroom.md."""

c = get_config()  # noqa: F821 (nbgrader defines it)
c.CourseDirectory.ignore.append(".jupyter_interactions")
