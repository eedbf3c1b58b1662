/* The SPANK plugin: its options, and what happens where.
 *
 * A step is tuned by one call of the helper, `hpctune plugin`, as the job's user: from srun, or
 * just before a batch script starts. The answer travels to the tasks in their environment, so they
 * all get the same. No hook here acts with more rights than the job's user has, and none ever
 * returns an error. One that cannot tune a job that wants it says so. */
#define _GNU_SOURCE
#include <slurm/slurm_version.h>
#include <slurm/spank.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "carried.h"
#include "helper.h"
#include "variables.h"

SPANK_PLUGIN(hpctune, 1)

#define TEXT(number) #number
#define TEXT_OF(number) TEXT(number)
/* `hpctune doctor` looks for this in the file. */
__attribute__((used)) static const char built_for[] =
    "hpctune plugin for Slurm " TEXT_OF(SLURM_VERSION_NUMBER);

#define BATCH_STEP 0xfffffffb
#define EXTERN_STEP 0xfffffffc
/* Slurm's own copy of an option, which reaches a batch script when no variable of sbatch does. */
#define SLURMS_OPTION "SLURM_SPANK__SLURM_SPANK_OPTION_hpctune_"
/* SLURM_AUTH_NOBODY, which Slurm's public headers lack. */
#define UNNAMED_USER 99
#define DEFAULT_TIMEOUT "10"

enum option { KB, INPUT, ALL_KNOBS, POLICY, RESIZE, TUNE, RECORD, OFF };
static const char *const option_variables[] = {
    PREFIX "KB",     PREFIX "INPUT", PREFIX "ALL_KNOBS", PREFIX "POLICY",
    PREFIX "RESIZE", PREFIX "TUNE",  PREFIX "RECORD",    PREFIX "OFF",
};

/* The job's own count, which srun replaces with its step's. */
static char *job_tasks;
/* Whether this command's own options ask for tuning, and whether they forbid it. */
static bool was_asked_here, was_forbidden_here;

/* Options become variables, which reach the job even under --export=NONE. Slurm also calls this in
 * slurmstepd, as root, where it does nothing. */
static int on_option(int option, const char *value, int remote) {
    if (remote) return 0;
    *(option == OFF ? &was_forbidden_here : &was_asked_here) = true;
    carried_undo();
    const char *name = option_variables[option], *earlier = getenv(name);
    if (option == KB || option == TUNE) {
        char *folder = getcwd(NULL, 0);
        variable_set(NULL, PREFIX "FOLDER", "%s", folder ?: "");
        free(folder);
    }
    if (option == KB) {
        unsetenv(PREFIX "OFF");
        variable_set(NULL, name, "%s", value && *value ? value : getenv("HPCTUNE_KB") ?: "");
    } else if (option == TUNE) {
        variable_set(NULL, name, "%s", value ?: "");
    } else if (option == INPUT && earlier) {
        variable_set(NULL, name, "%s,%s", earlier, value);
    } else {
        variable_set(NULL, name, "%s", value ?: "1");
    }
    return 0;
}

static struct spank_option options[] = {
    {"hpctune", "KB[:KB]", "Tune the job from these knowledge bases.", 2, KB, on_option},
    {"hpctune-input", "K=V[,K=V]", "Fields of the job's input.", 1, INPUT, on_option},
    {"hpctune-all-knobs", NULL, "The job passes on every knob itself.", 0, ALL_KNOBS, on_option},
    {"hpctune-policy", "POLICY", "How OpenMP threads adapt.", 1, POLICY, on_option},
    {"hpctune-resize", NULL, "Any OpenMP region may get fewer threads.", 0, RESIZE, on_option},
    {"hpctune-tune", "OPTIONS", "Tune a batch script's programs by trials.", 2, TUNE, on_option},
    {"hpctune-record", NULL, "Record the job, for `hpctune savings`.", 0, RECORD, on_option},
    {"no-hpctune", NULL, "Do not tune, whatever the site's default.", 0, OFF, on_option},
};

/* A value from the plugin's line in plugstack.conf. */
static const char *setting(int count, char **words, const char *key) {
    for (int i = 0; i < count; i++)
        if (starts_with(words[i], key)) return words[i] + strlen(key);
    return NULL;
}

static bool is_the_jobs_user(spank_t spank) {
    uid_t user;
    if (spank_get_item(spank, S_JOB_UID, &user) != ESPANK_SUCCESS) return false;
    /* From Slurm 23.02, srun names a user only for --uid. Otherwise the job is its caller's: Slurm
     * grants not even root a step in another's job. */
    if (user == UNNAMED_USER && spank_context() == S_CTX_LOCAL) user = getuid();
    return getuid() == user && geteuid() == user;
}

/* Here and below, `task` is NULL in srun. */
static bool has_options(spank_t task) {
    for (int option = KB; option <= OFF; option++)
        if (variable(task, option_variables[option])) return true;
    return false;
}

static bool wants_tuning(spank_t task, int count, char **words) {
    return !variable(task, PREFIX "OFF") &&
           (has_options(task) || variable(task, PREFIX "WRAPPER") || variable(task, PREFIX "JOB") ||
            setting(count, words, "kb=") || setting(count, words, "policy="));
}

static void warn_untuned(const char *reason) {
    slurm_spank_log("hpctune: warning: %s; running untuned", reason);
}

/* Warns if this process must not tune its job, or cannot. */
static bool may_tune(spank_t spank, uint32_t *job) {
    if (!is_the_jobs_user(spank))
        warn_untuned("the plugin does not run as the job's user");
    else if (spank_get_item(spank, S_JOB_ID, job) != ESPANK_SUCCESS)
        warn_untuned("Slurm does not tell the plugin which job this is");
    else
        return true;
    return false;
}

/* What the step or the batch script runs. */
static const char *program_of(spank_t spank) {
    int count = 0;
    char **words = NULL;
    spank_get_item(spank, S_JOB_ARGV, &count, &words);
    return count > 0 && words && words[0] ? words[0] : "";
}

/* mpirun starts the ranks of its own node itself, and the others through srun and one of these. */
static bool is_mpi_daemon(const char *program) {
    static const char *const daemons[] = {"orted", "prted", "hydra_pmi_proxy", "hydra_bstrap_proxy",
                                          "pmi_proxy"};
    for (size_t i = 0; i < sizeof daemons / sizeof *daemons; i++)
        if (!strcmp(basename(program), daemons[i])) return true;
    return false;
}

/* Tells the helper what it would record: a step that srun starts, or else the whole job. */
static void name_run(spank_t spank, spank_t task, uint32_t job) {
    uint32_t step;
    if (!variable(task, PREFIX "RECORD")) return;
    if (!task && spank_get_item(spank, S_JOB_STEPID, &step) == ESPANK_SUCCESS)
        variable_set(task, PREFIX "RUN", "%u.%u", job, step);
    else
        variable_set(task, PREFIX "RUN", "%u", job);
}

static void choose(spank_t spank, spank_t task, uint32_t job, int count, char **words) {
    const char *site_kb = setting(count, words, "kb=");
    const char *site_policy = setting(count, words, "policy=");
    if (site_kb) variable_set(task, PREFIX "SITE_KB", "%s", site_kb);
    if (site_policy) variable_set(task, PREFIX "SITE_POLICY", "%s", site_policy);
    if (job_tasks) variable_set(task, PREFIX "TASKS", "%s", job_tasks);
    /* Such a batch script is about to choose for itself. */
    if (task && variable(task, "SLURM_WRAPPED_BY_HPCTUNE")) return;
    const char *timeout = setting(count, words, "timeout=");
    if (!timeout || !(strtod(timeout, NULL) > 0)) timeout = DEFAULT_TIMEOUT;
    variable_set(task, PREFIX "SCRIPT", "%s", program_of(spank));
    name_run(spank, task, job);
    char *answer = helper_ask(setting(count, words, "hpctune="), timeout, variables(task));
    variable_set(task, PREFIX "SCRIPT", "%s", "");
    carried_store(task, job, answer ?: "");
    free(answer);
}

int slurm_spank_init(spank_t spank, int count, char **words) {
    spank_context_t context = spank_context();
    if (context == S_CTX_LOCAL || context == S_CTX_ALLOCATOR) {
        /* Slurm would replay the options of the job around this command. */
        variables_unset(SLURMS_OPTION);
        variables_unset("_SLURM_SPANK_OPTION_hpctune_");
        /* A new job inherits neither knobs nor options. */
        bool is_in_job = getenv("SLURM_JOB_ID") || getenv("SLURM_JOBID");
        if (context == S_CTX_ALLOCATOR ? is_in_job || getenv(PREFIX "JOB") : !is_in_job) {
            carried_undo();
            variables_unset(PREFIX);
        }
        if (is_in_job && getenv("SLURM_NTASKS")) job_tasks = strdup(getenv("SLURM_NTASKS"));
    } else if (context != S_CTX_REMOTE) {
        return 0;
    }
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        spank_option_register(spank, &options[i]);
    return 0;
}

/* In srun, once the step has its nodes. */
int slurm_spank_local_user_init(spank_t spank, int count, char **words) {
    uint32_t job;
    if (getenv(PREFIX "OFF") && was_asked_here && !was_forbidden_here)
        warn_untuned("this job has --no-hpctune, which only --hpctune overrides");
    if (!wants_tuning(NULL, count, words) || !may_tune(spank, &job)) return 0;
    if (carried_is_for(NULL, job))
        carried_report_replacements(is_mpi_daemon(program_of(spank)));
    else
        choose(spank, NULL, job, count, words);
    return 0;
}

/* In each task, after it has become the user for good. */
int slurm_spank_task_init(spank_t task, int count, char **words) {
    uint32_t job, step = 0, rank = 0;
    spank_get_item(task, S_JOB_STEPID, &step);
    spank_get_item(task, S_TASK_GLOBAL_ID, &rank);
    if (step == BATCH_STEP && has_variables(task, SLURMS_OPTION) && !has_options(task))
        slurm_spank_log("hpctune: warning: --export-file has dropped the plugin's options");
    if (step == EXTERN_STEP || !wants_tuning(task, count, words) || !may_tune(task, &job)) return 0;
    if (step == BATCH_STEP) choose(task, task, job, count, words);
    if (carried_is_for(task, job))
        carried_apply(task);
    else if (step != BATCH_STEP && rank == 0)
        warn_untuned(variable(task, "SLURM_HET_SIZE")
                         ? "Slurm lets the plugin tune only one component of a heterogeneous step"
                         : "the srun that started this step has not loaded the plugin");
    return 0;
}
