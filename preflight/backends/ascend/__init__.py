"""Huawei Ascend NPUs: ACL, aclnn and DCMI through cffi."""
