/** Set by `npm run faults` and `npm run test:packaging`. Enables the full iteration counts and the slow tests. */
export const IS_LONG_RUN = process.env.LONG_RUN === "1";
