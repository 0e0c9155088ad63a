/* A plugin for QEMU that counts the instructions that all the emulated threads run. The count is
 * the first 64 bits of a file, so the emulated program and other processes can read it at any time.
 *
 *     qemu-aarch64 -plugin ./count_instructions.so,counter=FILE PROGRAM
 *
 * Debian ships no header for plugins, so the few functions that this needs are declared here, as
 * version 1 of the interface has them. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A block is straight code, which ends at a branch. */
typedef struct qemu_plugin_tb block;
enum { READS_NO_REGISTERS };

size_t qemu_plugin_tb_n_insns(const block *translated);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t, block *));
void qemu_plugin_register_vcpu_tb_exec_cb(block *translated, void (*callback)(unsigned, void *),
                                          int flags, void *argument);
int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv);

const int qemu_plugin_version = 1;

static _Atomic uint64_t *count;

static void on_execution(unsigned thread, void *length)
{
    (void)thread;
    atomic_fetch_add_explicit(count, (uintptr_t)length, memory_order_relaxed);
}

static void on_translation(uint64_t id, block *translated)
{
    (void)id;
    void *length = (void *)qemu_plugin_tb_n_insns(translated); // NOLINT(performance-no-int-to-ptr)
    qemu_plugin_register_vcpu_tb_exec_cb(translated, on_execution, READS_NO_REGISTERS, length);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    static const char option[] = "counter=";
    (void)info;
    if (argc != 1 || strncmp(argv[0], option, strlen(option)) != 0)
        return -1;
    int file = open(argv[0] + strlen(option), O_RDWR);
    count = mmap(NULL, sizeof *count, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (count == MAP_FAILED)
        return -1;
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    return 0;
}
