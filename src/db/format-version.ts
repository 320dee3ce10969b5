/** The length of `MIGRATIONS`. It is apart from them, so that opening a current database loads none of their files. */
export const FORMAT_VERSION = 2;
