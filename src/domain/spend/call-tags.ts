import { buildTags, createTagError, MAX_TAG_COUNT, type TagEntry, type Tags } from "../../contracts/tags";

/**
 * Returns the tags of a call or of a child token, or null if there are none. `fixedTags` override `requestedTags`, and
 * a requested tag past `MAX_TAG_COUNT` is an error for `field`. `automaticTags` fill only the keys and slots left.
 */
export function mergeTags(
  fixedTags: Tags | null,
  requestedTags: Tags | null | undefined,
  field: string,
  automaticTags?: readonly TagEntry[],
): Tags | null {
  if (!requestedTags && !automaticTags) return fixedTags;
  const entries: TagEntry[] = fixedTags ? Object.entries(fixedTags) : [];
  const fixedCount = entries.length;
  const isUnused = (key: string): boolean => !entries.some((entry) => entry[0] === key);
  for (const entry of requestedTags ? Object.entries(requestedTags) : []) {
    if (isUnused(entry[0]) && entries.push(entry) > MAX_TAG_COUNT)
      throw createTagError(
        field,
        `tag "${entry[0]}" exceeds the limit of ${MAX_TAG_COUNT} tags, of which the token sets ${fixedCount}`,
      );
  }
  for (const entry of automaticTags ?? [])
    if (entries.length < MAX_TAG_COUNT && isUnused(entry[0])) entries.push(entry);
  return entries.length === 0 ? null : buildTags(entries);
}
