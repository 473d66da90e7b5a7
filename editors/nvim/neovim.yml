base: lua51
globals:
  vim:
    any: true
  # Any value can be raised, not only a string.
  error:
    args:
      - type: any
      - type: number
        required: false
