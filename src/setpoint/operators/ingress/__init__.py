"""Private: OpenShift's ingress operator.

`controller.py` makes the Operator, and `controllers/` holds all its reads and writes. The modules here are
pure: each works out the objects or conditions of one topic.
"""
