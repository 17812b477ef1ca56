"""Collects findings. All are counted, but only the first few of a rule take the GIL or any memory."""

cimport cython

cdef enum:
    KEPT = 10

MOST_KEPT = KEPT


@cython.final
cdef class Log:
    def __cinit__(self):
        self.entries = []

    def at(self, str part, size_t base=0):
        return Place(self, part, base)

    def total(self, bint errors):
        cdef u64 found = 0
        cdef int rule
        for rule in range(RULE_ROOM):
            found += self.counts[errors][rule]
        return found


@cython.final
cdef class Place:
    def __cinit__(self, Log log not None, str part, size_t base):
        self.log, self.part, self.base = log, part, base

    def shifted(self, size_t offset):
        return Place(self.log, self.part, self.base + offset)

    def error(self, Rule rule, size_t offset, str message):
        if self.count(ERROR, rule):
            self.keep(ERROR, rule, offset, message)

    def warning(self, Rule rule, size_t offset, str message):
        if self.count(WARNING, rule):
            self.keep(WARNING, rule, offset, message)

    def departure(self, Rule rule, size_t offset, str message):
        if self.count(DEPARTURE, rule):
            self.keep(DEPARTURE, rule, offset, message)

    cdef bint is_error(self, Level level) noexcept nogil:
        return level == ERROR or level == DEPARTURE and not self.log.by_lld

    cdef bint count(self, Level level, Rule rule) noexcept nogil:
        """Whether the finding is one to keep."""
        cdef u64* counter = &self.log.counts[self.is_error(level)][<size_t>rule]
        counter[0] += 1
        return counter[0] <= KEPT

    cdef int keep(self, Level level, Rule rule, size_t offset, str message) except -1:
        if level == DEPARTURE and self.log.by_lld:
            message += " (lld is known to do this)"
        self.log.entries.append((rule, self.is_error(level), self.part, self.base + offset, message))
        return 0

    cdef int add(self, Level level, Rule rule, size_t offset, const char* cause, u64 a, u64 b) except -1 nogil:
        if self.count(level, rule):
            with gil:
                self.keep(level, rule, offset, cause.decode("ascii").format(a, b))
        return 0
