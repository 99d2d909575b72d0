// Only looked for.
