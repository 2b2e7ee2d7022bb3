/* The heap for those arrays of a Python kernel that outlive the scope that allocates them.

   A heap is a linked list of blocks, the newest first. It belongs to one call, and only one thread allocates
   from it. All functions are inline, so that a native object depends only on libc. */
#ifndef SDFG_HEAP_H
#define SDFG_HEAP_H

typedef struct sdfg_block {
  struct sdfg_block *next;
  long number, bytes;
  char *data;
} sdfg_block;
#define SDFG_BLOCK_OVERHEAD (sizeof(sdfg_block) + 64) /* Includes padding to align the data. */

typedef struct {
  sdfg_block *head;
  long count;
  void *(*allocate)(unsigned long bytes);
  void (*release)(void *block);
  void *(*allocate_data)(long bytes); /* If set, the data is allocated separately from its header. */
} sdfg_heap;

static inline void *sdfg_heap_new(void *opaque_heap, long bytes) {
  sdfg_heap *heap = opaque_heap;
  sdfg_block *block = heap->allocate(SDFG_BLOCK_OVERHEAD + (heap->allocate_data ? 0 : bytes));
  if (!block) return 0;
  char *start = (char *)(block + 1);
  *block = (sdfg_block){heap->head, ++heap->count, bytes, start + (-(unsigned long)start & 63)};
  if (heap->allocate_data && !(block->data = heap->allocate_data(bytes))) return heap->release(block), (void *)0;
  return (heap->head = block)->data;
}

static inline _Bool sdfg_is_in_block(const sdfg_block *block, const void *address) {
  return (unsigned long)address - (unsigned long)block->data <= (unsigned long)block->bytes;
}

#define sdfg_heap_mark(heap) (((sdfg_heap *)(heap))->count)

/* Free the blocks of `heap` allocated since `mark`, except those that one of the `count` pointers in `roots`
   points into. */
static inline void sdfg_heap_sweep(sdfg_heap *heap, long mark, void *const *roots, long count) {
  for (sdfg_block **link = &heap->head, *block; (block = *link) && block->number > mark;) {
    long index = 0;
    while (index < count && !sdfg_is_in_block(block, roots[index])) index++;
    if (index < count) {
      link = &block->next;
    } else {
      *link = block->next;
      heap->release(block);
    }
  }
}

#define sdfg_heap_keep(heap, mark, ...)                                 \
  sdfg_heap_sweep((void *)(heap), mark, (void *[]){0, __VA_ARGS__} + 1, \
                  sizeof((void *[]){0, __VA_ARGS__}) / sizeof(void *) - 1)

#endif
