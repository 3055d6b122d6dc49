"""The limits that programs and libraries keep by hand. docs/limits.md says what counts as evidence of one."""
