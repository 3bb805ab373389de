"""Chinese terms, each with the English words that it is classified as."""

_TERMS = """
    get: 获取 获得 取得 查询 查看 查找 查 读取 阅读 列出 列举 显示 展示 检索 搜索 搜 查阅 拉取
    get: 獲取 查詢 讀取 搜尋 顯示 检查 检测 校验 判断 统计 分析 识别 解析 翻译
    get: 对比 比较 预览 推荐 定位 测量 路径规划 路线规划 估算
    list: 列表 清单 分页
    return: 返回
    calculate: 计算 計算 换算
    convert: 转换
    download: 下载 下載
    export: 导出
    visit: 访问 浏览 抓取 爬取
    create: 创建 新建 新增 建立 制作 創建 开通 注册 录入
    generate: 生成
    add: 添加 增加 加入 追加 插入 加
    update: 更新 修改 编辑 更改 变更 调整 设置 设定 改 編輯 設置 設定 替换 分配 指派 切换
    save: 保存 写入 写 撰写 储存 暂存 儲存 寫入
    rename: 重命名
    move: 移动
    copy: 复制 拷贝
    mark: 标记 标为 收藏 置顶
    import: 导入
    sync: 同步
    enable: 启用 开启 激活
    disable: 禁用 停用
    restore: 恢复 还原
    send: 发送 发 发出 寄送 群发 推送 投递 發送 傳送 寄 发给 外发
    publish: 发布 发表 發布 發佈 上架
    reply: 回复 答复 回覆
    forward: 转发 轉發
    share: 分享 共享
    invite: 邀请 邀請
    notification: 通知 公告
    comment: 评论 留言 评价 評論
    upload: 上传 上傳
    submit: 提交
    dial: 拨打 呼叫 打电话
    pay: 支付 付款 缴费 付费 打款 扣款 还款 结算 打赏 捐款 繳費 代付 结账
    transfer: 转账 汇款 转帐 划转 轉帳 轉賬 匯款
    buy: 购买 买入 买 下单 订购 采购 购票 订票 購買 下單 续费 申购
    sell: 卖出 出售 赎回
    reserve: 预订 预定 预约 預訂 預約
    refund: 退款
    withdraw: 提现 取款
    recharge: 充值
    delete: 删除 删 移除 清除 清空 清理 销毁 抹除 丢弃 卸载 解散 注销 作废 刪除 撤回 下架
    cancel: 取消 撤销 终止 退订
    overwrite: 覆盖
    reset: 重置 格式化
    rollback: 回滚
    archive: 归档
    grant: 授权 授予 赋予 授權
    ban: 封禁 拉黑 禁言 踢出 冻结 解冻 解封
    unlock: 解锁
    lock: 锁定
    login: 登录 登入 登陆
    logout: 登出 退出登录
    execute: 执行 运行 執行 運行 调用
    install: 安装
    deploy: 部署
    start: 启动 发起
    stop: 停止 关闭 暂停
    restart: 重启
    open: 打开
    approve: 批准 同意 审核 审批通过
    reject: 拒绝 驳回
    confirm: 确认
    merge: 合并
    bind: 绑定 解绑
    click: 点击
    subscribe: 订阅
    follow: 关注 点赞
    refresh: 刷新
    and: 并 并且 然后 同时 且
    or: 和 及 或 或者
    info: 信息 详情 详细 明细 资料 数据 详细信息
    setting: 配置
    status: 状态
    history: 历史 记录 日志
    weather: 天气
    balance: 余额
    price: 价格 行情
    result: 结果
    message: 消息 短信 私信 訊息 站内信
    email: 邮件 邮箱 电子邮件 郵件 郵箱 信箱
    post: 帖子 动态 微博 朋友圈
    article: 文章
    ticket: 工单
    meeting: 会议
    order: 订单 訂單
    transaction: 交易
    bill: 账单 发票
    money: 红包 资金 钱
    user: 用户 用戶 使用者 员工 人员
    account: 账号 账户 帐号 帐户 帳號 帳戶 卡号
    member: 成员 会员 好友 成員
    collaborator: 协作者
    admin: 管理员
    owner: 所有者 负责人 群主
    role: 角色
    group: 分组 用户组 群组
    team: 团队
    password: 密码 口令 密碼
    secret: 密钥 秘钥 公钥 私钥 凭证 凭据 金鑰
    token: 令牌
    permission: 权限 權限 白名单 黑名单 防火墙 访问权限 访问控制
    command: 命令 指令
    script: 脚本 腳本
    code: 代码 程式碼
    statement: 语句
    pipeline: 流水线
    note: 笔记 备忘 备忘录 便签 备注 筆記
    draft: 草稿
    task: 任务 待办 任務
    reminder: 提醒 闹钟
    label: 标签
    folder: 文件夹 目录
    file: 文件 檔案 附件
    document: 文档
    table: 表格 数据表
    event: 日程 日历
    cart: 购物车
    branch: 分支
    category: 分类
    contact: 联系人
    read: 已读
    time: 时间 時間
    coordinate: 坐标 经纬度
    currency: 货币 币种
    date: 日期
    current: 当前 现在
    recipient: 收件人 接收人 接收者 接收方 收信人 抄送 密送 参会人 参与人 参与者 收件者
    payee: 收款人 收款方 收款账户 收款账号
    phone: 手机 手机号 电话 手机号码 电话号码
    address: 地址
    chat: 群 群聊 会话 频道 聊天
    repo: 仓库 代码库
    url: 网址 链接 網址 連結 网页 网站 链接地址 网页地址 回调地址
    host: 主机 域名
    sender: 发件人 发送者 发送人 付款人 付款方 付款账户
    id: 编号 标识 单号
    name: 名称 名字 姓名
    username: 用户名
    order id: 订单号
    file name: 文件名
    path: 路径 路徑
    product: 商品 产品
    amount: 金额 金額
    content: 内容 正文 內容
    title: 标题 主题
    action: 操作 动作
    batch: 批量
    all: 所有 全部
    that: 已删除 已发送 已发布 已支付 待支付 已取消 开发 发现 发生 出发 发货 触发 批发 参加 加密
    that: 创建时间 更新时间 修改时间 创建人 创建者 支付宝 支付方式 根据 通过 指定 调查
"""

CHINESE = {
    term: english.split()
    for line in _TERMS.strip().splitlines()
    for english, _, terms in [line.partition(":")]
    for term in terms.split()
}
"""`that` stands for terms which only look like a verb, such as 开发 (development)."""
