# For selene. What is inside `vim` is left to the type checker.
base: lua51
globals:
  vim:
    any: true
  # Any value can be thrown, not only a string.
  error:
    args:
      - type: any
      - type: number
        required: false
