/* Finds the socket thread's sessions, requests and slots by a key, so that its work on a batch does
 * not grow with the number of clients. An item holds its own entry, so adding one cannot fail. The
 * table knows only hashes: the caller compares the keys of the items that it finds. */
#pragma once

#include <stdint.h>
#include <sys/queue.h>

/* Starts zeroed, which means that it is in no table. */
typedef struct fl_hash_entry {
    void *item;
    uint64_t hash;
    TAILQ_ENTRY(fl_hash_entry) link;
} fl_hash_entry;

/* As many as the daemon can have clients, each of which has a few requests and slots. */
enum { FL_HASH_BUCKETS = 1024 };

/* It must not move. */
typedef struct {
    TAILQ_HEAD(, fl_hash_entry) buckets[FL_HASH_BUCKETS];
} fl_hash_table;

static inline void fl_hash_table_init(fl_hash_table *table)
{
    for (int i = 0; i < FL_HASH_BUCKETS; i++)
        TAILQ_INIT(&table->buckets[i]);
}

/* Does nothing if the entry is in no table. */
static inline void fl_hash_remove(fl_hash_table *table, fl_hash_entry *entry)
{
    if (entry->item)
        TAILQ_REMOVE(&table->buckets[entry->hash % FL_HASH_BUCKETS], entry, link);
    entry->item = NULL;
}

/* Moves the entry, if it is in the table already. */
static inline void fl_hash_put(fl_hash_table *table, fl_hash_entry *entry, uint64_t hash,
                               void *item)
{
    fl_hash_remove(table, entry);
    entry->item = item;
    entry->hash = hash;
    TAILQ_INSERT_TAIL(&table->buckets[hash % FL_HASH_BUCKETS], entry, link);
}

typedef struct {
    const fl_hash_entry *next;
    uint64_t hash;
} fl_hash_search;

static inline fl_hash_search fl_hash_find(const fl_hash_table *table, uint64_t hash)
{
    return (fl_hash_search){TAILQ_FIRST(&table->buckets[hash % FL_HASH_BUCKETS]), hash};
}

/* The items with the search's hash, in the order in which they were put, and then NULL. */
static inline void *fl_hash_next(fl_hash_search *search)
{
    for (const fl_hash_entry *entry; (entry = search->next);) {
        search->next = TAILQ_NEXT(entry, link);
        if (entry->hash == search->hash)
            return entry->item;
    }
    return NULL;
}
