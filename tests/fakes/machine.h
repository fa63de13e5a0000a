// The pretend machine that every stand-in reads: its settings, its call log, and its faults.
//
// $STANDIN_DIR/settings holds `key=value` lines. `cuda.3.name` overrides `cuda.name`.
// `on.<call>` plants a fault: `error CODE`, `sleep MS`, `wait` (until the test resumes it), `hang`,
// `unkillable`, `crash`, `exit`, `chatter` or `linger` (the process is slow to end), then optionally
// `after N` (calls in a process) and `times N` (in all processes).
#pragma once
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

using std::string;
using u64 = unsigned long long;
constexpr u64 MIB = 1 << 20;

inline string folder() { return getenv("STANDIN_DIR"); }

inline const std::map<string, string> &settings() {
    static const auto all = [] {
        std::map<string, string> read;
        std::ifstream file(folder() + "/settings");
        for (string line; getline(file, line);) {
            string value = line.substr(line.find('=') + 1);
            for (size_t at; (at = value.find("\\n")) != string::npos;) value.replace(at, 2, "\n");
            read[line.substr(0, line.find('='))] = value;
        }
        return read;
    }();
    return all;
}

inline std::vector<string> split(const string &text, char separator) {
    std::vector<string> parts;
    std::istringstream in(text);
    for (string part; getline(in, part, separator);) parts.push_back(part);
    return parts;
}

struct Holder {
    int pid;
    u64 bytes;
};

// One card of a vendor, by its physical index; -1 stands for the driver as a whole.
struct Card {
    const char *vendor;
    int index;

    string text(const string &key, const string &otherwise = "") const {
        for (string scope : {"." + std::to_string(index) + ".", string(".")}) {
            auto found = settings().find(vendor + scope + key);
            if (found != settings().end()) return found->second;
        }
        return otherwise;
    }
    long long number(const string &key, long long otherwise = 0) const {
        string value = text(key);
        return value.empty() ? otherwise : strtoll(value.c_str(), nullptr, 0);
    }
    double real(const string &key, double otherwise) const { return text(key).empty() ? otherwise : stod(text(key)); }
    // nvidia-smi's word for a reading that the card does not have.
    bool lacks(const string &key) const { return text(key) == "N/A"; }
    std::vector<long long> numbers(const string &key) const {
        std::vector<long long> values;
        for (auto &part : split(text(key), ' ')) values.push_back(strtoll(part.c_str(), nullptr, 0));
        return values;
    }
    // `<key>_under_load` adds to a counter once this process has made a context.
    long long counter(const string &key, long long otherwise = 0) const {
        return number(key, otherwise) + (access(context_file().c_str(), F_OK) ? 0 : number(key + "_under_load"));
    }
    string tag() const { return vendor + (":" + std::to_string(index)); }

    void log(const string &event) const {
        static int file = open((folder() + "/calls").c_str(), O_WRONLY | O_APPEND | O_CREAT, 0666);
        string line = std::to_string(getpid()) + " " + tag() + " " + event + "\n";
        if (write(file, line.data(), line.size()) < 0) abort();
    }

    // Logs a call and acts out its fault. Returns the error code to give, or 0.
    int enter(const string &call) const {
        log(call);
        auto words = split(text("on." + call), ' ');
        if (words.empty()) return 0;
        std::map<string, int> rule;
        for (size_t i = 0; i + 1 < words.size(); i++) rule[words[i]] = atoi(words[i + 1].c_str());
        if (calls_before(call) < rule["after"] || !claim(call, rule["times"])) return 0;
        if (words[0] == "sleep") usleep(1000 * rule["sleep"]);
        while (words[0] == "wait" && access((folder() + "/resume").c_str(), F_OK)) usleep(10000);
        if (words[0] == "chatter") dprintf(1, "chatter\n"), dprintf(2, "chatter\n");
        if (words[0] == "crash") raise(SIGSEGV);
        if (words[0] == "exit") _exit(0);
        if (words[0] == "unkillable") become_unreapable(8);
        if (words[0] == "linger") become_unreapable(4);
        while (words[0] == "hang" || words[0] == "unkillable") pause();
        return rule["error"];
    }

    // Contexts are files, so that telemetry in any process can list them.
    string context_file() const { return folder() + "/contexts/" + tag() + "=" + std::to_string(getpid()); }
    void make_context() const { close(open(context_file().c_str(), O_CREAT | O_WRONLY, 0666)); }
    void drop_context() const { unlink(context_file().c_str()); }

    // A setting of the form `PID BYTES PID BYTES ...`.
    std::vector<Holder> processes(const string &key) const {
        std::vector<Holder> all;
        auto planted = numbers(key);
        for (size_t i = 0; i + 1 < planted.size(); i += 2) all.push_back({(int)planted[i], (u64)planted[i + 1]});
        return all;
    }
    std::vector<Holder> holders(u64 context_bytes) const {
        std::vector<Holder> all = processes("holders");
        DIR *contexts = opendir((folder() + "/contexts").c_str());
        while (dirent *entry = readdir(contexts)) {
            auto parts = split(entry->d_name, '=');
            if (parts[0] == tag() && kill(stoi(parts[1]), 0) == 0) all.push_back({stoi(parts[1]), context_bytes});
        }
        closedir(contexts);
        return all;
    }
    // By everyone, with `hidden` for processes that the driver will not list.
    u64 used(u64 context_bytes) const {
        u64 bytes = number("hidden");
        for (auto holder : holders(context_bytes)) bytes += holder.bytes == ~0ull ? 0 : holder.bytes;
        return bytes;
    }

  private:
    static int calls_before(const string &call) {
        static std::map<string, int> seen;
        static std::mutex mutex;
        std::lock_guard lock(mutex);
        return seen[call]++;
    }

    bool claim(const string &call, int times) const {
        for (int i = 0; i < times; i++) {
            string marker = folder() + "/fired-" + tag() + call + std::to_string(i);
            if (open(marker.c_str(), O_CREAT | O_EXCL | O_WRONLY, 0666) >= 0) return true;
        }
        return times == 0;
    }

    // A parent cannot reap a child whose tracer ignores it, just as if it were in state D.
    // libroot then shows that state in /proc.
    static void become_unreapable(int seconds) {
        pid_t victim = getpid();
        string task = folder() + "/root";
        for (string part : {string("proc"), std::to_string(victim), string("task"), std::to_string(victim)})
            mkdir((task += "/" + part).c_str(), 0777);
        std::ofstream stat(task + "/stat");
        stat << victim << " (preflight-probe) D";
        for (int field = 4; field <= 52; field++) stat << " 0";
        stat.close();
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        if (fork() != 0) return;
        setsid();
        prctl(PR_SET_NAME, "tracer");
        for (int descriptor = 0; descriptor < 256; descriptor++) close(descriptor);
        ptrace(PTRACE_SEIZE, victim, 0, 0);
        sleep(seconds);
        _exit(0);
    }
};

#define ENTER(card, Result) \
    if (int planted = (card).enter(__func__)) return (Result)planted
