/**
 * For connections whose queries are nested index lookups in the order that they are written. PostgreSQL would otherwise
 * scan a whole table to join a range of rows, and compile a query for longer than it runs.
 */
export const INDEX_LOOKUP_SETTINGS = `
  SET join_collapse_limit = 1; SET enable_seqscan = off; SET enable_hashjoin = off;
  SET enable_mergejoin = off; SET max_parallel_workers_per_gather = 0; SET jit = off`;
