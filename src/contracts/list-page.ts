import { z } from "zod";

/** Without any of these parameters, a list is complete. */
export const listPageQuerySchema = z.object({
  /** A part of the name, in any letter case. */
  search: z.string().max(256).trim().toLowerCase().optional(),
  limit: z.coerce.number().int().min(1).max(1000).optional(),
  offset: z.coerce.number().int().nonnegative().optional(),
});

export type ListPageQuery = z.infer<typeof listPageQuerySchema>;

/** `total` is the number of items that match `search`. */
export function selectPage<Item>(
  items: readonly Item[],
  getName: (item: Item) => string,
  { search = "", limit = Infinity, offset = 0 }: ListPageQuery,
): { page: Item[]; total: number } {
  const matches = items.filter((item) => getName(item).toLowerCase().includes(search));
  return { page: matches.slice(offset, offset + limit), total: matches.length };
}
