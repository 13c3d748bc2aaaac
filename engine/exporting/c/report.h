/* `run --report` writes a profile as the JSON that Layerscope opens. The members that need no run
 * are copied from report.txt, which has a line for the report and then one for each step. */

#define MAX_RUNS 200
#define TIMED_MS 2000

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double percentile(double *values, int count, double fraction) {
    const double at = fraction * (count - 1);
    const int low = (int)at, high = low + 1 < count ? low + 1 : low;
    qsort(values, (size_t)count, sizeof *values, ascending);
    return values[low] + (values[high] - values[low]) * (at - low);
}

static void copy_line(FILE *from, FILE *to) {
    for (int next; (next = fgetc(from)) != EOF && next != '\n';) fputc(next, to);
}

/* Returns each run's total for one step, or for the uploads or downloads. */
static double *sums_of(int step, const model_event *events, int runs, double *sums) {
    for (int run = 0; run < runs; run++) {
        sums[run] = 0;
        for (int e = 0; e < MODEL_EVENTS; e++, events++) sums[run] += events->step == step ? events->ms : 0;
    }
    return sums;
}

static void write_steps(FILE *known, FILE *to, const model_event *events, int runs) {
    double sums[MAX_RUNS];
    fputs(",\n\"layers\": [", to);
    for (int step = 0; step < MODEL_STEPS; step++) {
        const double ms = percentile(sums_of(step, events, runs, sums), runs, 0.5);
        fputs(step ? ",\n{" : "\n{", to);
        copy_line(known, to);
        if (ms > 0)
            fprintf(to, ", \"ms\": %g, \"min_ms\": %g, \"p95_ms\": %g}", ms, percentile(sums, runs, 0),
                    percentile(sums, runs, 0.95));
        else
            fputs(", \"ms\": null, \"min_ms\": null, \"p95_ms\": null}", to);
    }
    fputs("],\n\"timeline\": [", to);
    for (const model_event *first = events + runs / 2 * MODEL_EVENTS, *e = first; e < first + MODEL_EVENTS; e++) {
        fprintf(to, "%s\n{\"role\": \"%s\", \"name\": ", e == first ? "" : ",", e->step < 0 ? e->name : "kernel");
        print_text(to, e->name);
        if (e->step < 0) fputs(", \"step\": null", to);
        else fprintf(to, ", \"step\": %d", e->step);
        fprintf(to, ", \"start_ms\": %g, \"ms\": %g}", e->start_ms, e->ms);
    }
    fputs("]", to);
}

static void write_device(FILE *to, const model_facts *facts, double first_ms) {
    const char *keys[] = { "name", "platform", "vendor", "version", "driver" };
    const char *texts[] = { facts->name, facts->platform, facts->vendor, facts->version, facts->driver };
    const time_t now = time(NULL);
    char created[32];
    strftime(created, sizeof created, "%Y-%m-%dT%H:%M:%S+00:00", gmtime(&now));
    fprintf(to, ",\n\"created\": \"%s\",\n\"device\": {", created);
    for (int n = 0; n < 5; n++) {
        fprintf(to, "\"%s\": ", keys[n]);
        print_text(to, texts[n]);
        fputs(", ", to);
    }
    fprintf(to, "\"kind\": \"%s\", \"compute_units\": %d},\n", facts->is_gpu ? "gpu" : "cpu", facts->compute_units);
    fprintf(to, "\"first_run\": {\"read_ms\": 0, \"plan_ms\": 0, \"build_ms\": %g, \"upload_ms\": %g, "
            "\"launch_ms\": %g, \"programs_built\": %d, \"programs_cached\": %d}", facts->build_ms,
            facts->upload_ms, first_ms, facts->programs_built, facts->programs_cached);
}

static int report(Job *job, const char *path) {
    const model_facts facts = *model_describe(job->network);
    double plain[MAX_RUNS], profiled[MAX_RUNS], sums[MAX_RUNS], began = now_ms(), first_ms, ms[2];
    model_event *events = (model_event *)calloc(MAX_RUNS * MODEL_EVENTS, sizeof *events);
    int runs = 0, status = events ? run(job) : complain(BAD_FILE, "There is too little memory.", "");
    FILE *known = NULL;
    MemoryFile written = { NULL, NULL, 0 };
    first_ms = now_ms() - began;
    for (began = now_ms(); !status && runs < MAX_RUNS && (runs < 3 || now_ms() - began < TIMED_MS); runs++) {
        const double start = now_ms();
        status = run(job);
        plain[runs] = now_ms() - start;
    }
    for (int n = -1; !status && n < runs; n++) { /* The first trace may have programs to build. */
        const double start = now_ms();
        if (model_trace(job->network, events + (n < 0 ? 0 : n) * MODEL_EVENTS))
            status = complain(NO_DEVICE, model_error(job->network), "");
        profiled[n < 0 ? 0 : n] = now_ms() - start;
    }
    if (!status && !(known = open_own(job, "report.txt"))) status = BAD_FILE;
    if (!status && open_memory(&written)) status = complain(BAD_FILE, "There is too little memory.", "");
    if (!status) {
        FILE *to = written.stream;
        fputs("{", to);
        copy_line(known, to);
        write_device(to, &facts, first_ms);
        write_steps(known, to, events, runs);
        fputs(",\n\"run_ms\": [", to);
        for (int n = 0; n < runs; n++) fprintf(to, n ? ", %g" : "%g", plain[n]);
        for (int n = 0; n < 2; n++) ms[n] = percentile(sums_of(-1 - n, events, runs, sums), runs, 0.5);
        fprintf(to, "],\n\"stages\": {\"upload_ms\": %g, \"download_ms\": %g, \"transfer_ms\": null, "
                "\"gaps_ms\": null, \"tail_ms\": 0, \"waiting_ms\": null, \"profiled_ms\": %g},\n",
                ms[0], ms[1], percentile(profiled, runs, 0.5));
        fprintf(to, "\"latency_ms\": {\"median\": %g, \"p95\": %g, \"min\": %g, \"max\": %g}",
                percentile(plain, runs, 0.5), percentile(plain, runs, 0.95), percentile(plain, runs, 0),
                percentile(plain, runs, 1));
        printf("Latency is %.3g ms, the median of %d runs.\n", percentile(plain, runs, 0.5), runs);
        if (close_memory(&written)) status = complain(BAD_FILE, "There is too little memory.", "");
        else status = save_report(job, path, written.text, written.size);
    }
    free(written.text);
    if (known) fclose(known);
    free(events);
    return status;
}
