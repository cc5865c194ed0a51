"""The audit of an image set: what cannot be read, and what is there twice."""

from kerasrepr.data.audit.findings import Audit, fingerprint
from kerasrepr.data.audit.scan import AUDIT_LIMIT, NEAR_LIMIT, audit

__all__ = ["AUDIT_LIMIT", "NEAR_LIMIT", "Audit", "audit", "fingerprint"]
