// It has a module of its own, because `purser freeze` needs it and must start without loading zod.

/** In a scope, it stands for each value of a key. No tag has it as its value. */
export const TAG_WILDCARD = "*";
