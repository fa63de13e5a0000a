"""`preflight explain`: finds the root cause in a job's log.

`reader` gives bytes, `scan` finds hits in them, `aggregate` groups the hits into matches, and
`root_cause` turns the matches into findings.
"""
